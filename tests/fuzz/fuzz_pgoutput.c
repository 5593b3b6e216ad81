/* A walsender's messages into the pgoutput parser, and on into a trail in memory. */
#include "control/params/config.h"
#include "drivers/postgres/capture/pgoutput.h"
#include "tests/fuzz/fuzz.h"
#include "tests/sim/memory_disk.h"

#include <unistd.h>

static bool complete(UNUSED void *context, struct arena *arena, UNUSED Oid oid,
                     const struct column_facts *columns, size_t count, struct table *table,
                     UNUSED struct error *error) {
    struct column *described = arena_zeroed(arena, count, sizeof *described);
    for (size_t i = 0; i < count; i++)
        described[i] = (struct column){arena_text(arena, columns[i].name), "text", COLUMN_TEXT,
                                       columns[i].key};
    table->columns = described;
    table->column_count = count;
    table->encoding = "UTF8";
    table->root_schema = table->root_name = table->bound = "";
    return true;
}

static bool pulse(UNUSED void *context, UNUSED struct error *error) {
    return true;
}

static bool take_event(UNUSED void *context, UNUSED const struct record *event,
                       UNUSED struct error *error) {
    return true;
}

static bool admit(UNUSED void *context, UNUSED uint32_t xid, UNUSED struct error *error) {
    return true;
}

static void take_messages(struct scan input, struct outlet *outlet) {
    static const struct endpoint source = {.instance = "fuzz", .group = "e"};
    struct pgoutput *parser = pgoutput_new(&(struct pgoutput_options){.source = &source,
                                                                      .outlet = outlet,
                                                                      .spool_folder = P_tmpdir,
                                                                      .complete = complete,
                                                                      .take_event = take_event,
                                                                      .admit = admit,
                                                                      .pulse = pulse});
    struct error error;
    while (scan_left(&input) > 0 && pgoutput_take(parser, fuzz_piece(&input), &error))
        continue;
    pgoutput_free(parser);
}

/* Made once, since that takes an fsync. */
static struct counters *shared_counters(void) {
    static struct counters *counters;
    struct error error;
    if (counters == NULL) {
        AUTO_FREE char *path = memory_printf("%s/strait-fuzz-%d", P_tmpdir, getpid());
        counters = counters_create(path, &error);
        unlink(path);
    }
    return counters;
}

int fuzz_one(const uint8_t *data, size_t size) {
    struct memory_disk disk;
    struct error error;
    uint64_t random = 0;
    memory_disk_begin(&disk, &random);
    struct problems problems = {};
    static const char text[] = "EXTRACT e\nEXTTRAIL lt\nTABLE *.*;";
    struct config *config = config_parse(NULL, "e.prm", text, sizeof text - 1, &problems);
    struct outlet_trail trail = {
        .writer = trail_writer_open(
            &(struct trail_writer_options){.prefix = "./lt", .disk = &disk.disk}, &error),
        .selection = config->extract.outputs[0].selection,
        .file_size = MIB};
    struct outlet *outlet = outlet_new(&(struct outlet_options){
        .trails = &trail, .trail_count = 1, .compression = 1, .counters = shared_counters()});
    take_messages(scan_over(data, size), outlet);
    outlet_free(outlet);
    trail_writer_close(trail.writer);
    config_free(config);
    problems_free(&problems);
    memory_disk_free(&disk);
    return 0;
}
