/* Reads any bytes as a parameter file and as a command, and maps a few changes by what parses. */
#include "control/params/config.h"
#include "control/params/words.h"
#include "dataplane/flow/mapper.h"
#include "tests/fuzz/fuzz.h"

static bool accept_record(UNUSED void *context, UNUSED const struct mapping *mapping,
                          UNUSED const struct record *record, UNUSED struct error *error) {
    return true;
}

static void map_changes(const struct selection *selection) {
    static const struct column columns[] = {{"id", "integer", COLUMN_INTEGER, true},
                                            {"day", "date", COLUMN_DATE, false},
                                            {"name", "text", COLUMN_TEXT, false}};
    const struct value old[] = {value_of("1", 1), {.kind = VALUE_NULL}, value_of("é x", 4)};
    const struct value new[] = {
        value_of("-20", 3), value_of("2024-02-29", 10), {.kind = VALUE_UNCHANGED}};
    const struct transaction transaction = {.origin = ""};
    struct catalog *catalog = catalog_new();
    const struct table *table =
        catalog_add(catalog, &(struct table){"s", "t", "", "", "", "UTF8", true, COUNT_OF(columns),
                                             columns, 0});
    const struct record records[] = {
        {.kind = RECORD_INSERT, .table = table, .after = old},
        {.kind = RECORD_UPDATE, .table = table, .before = old, .after = new},
        {.kind = RECORD_DELETE, .table = table, .before = old},
        {.kind = RECORD_TRUNCATE, .table = table},
        {.kind = RECORD_ROWS, .table = table, .text = "1\t\\N\tx\n", .size = 7, .row_count = 1},
    };
    struct mapper *mapper = mapper_new(&(struct mapper_options){
        .selection = selection, .catalog = catalog, .emit = accept_record});
    mapper_begin(mapper, &transaction, (struct trail_position){});
    struct error error;
    for (size_t i = 0; i < COUNT_OF(records); i++)
        mapper_map(mapper, &records[i], &error);
    mapper_free(mapper);
    catalog_free(catalog);
}

int fuzz_one(const uint8_t *data, size_t size) {
    struct problems problems = {};
    /* With no home, no file is included. */
    struct config *config = config_parse(NULL, "fuzz.prm", (const char *)data, size, &problems);
    if (problems.totals[SEVERITY_ERROR] + problems.totals[SEVERITY_WARNING] == 0)
        map_changes(&config->replicat.selection);
    struct word *words;
    size_t count;
    struct error error;
    words_split(&config->arena, arena_copy(&config->arena, data, size), &words, &count, &error);
    config_free(config);
    problems_free(&problems);
    return 0;
}
