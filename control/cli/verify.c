#include "control/cli/verify.h"

#include "control/cli/blueprint.h"
#include "control/cli/preflight.h"
#include "dataplane/base/clock.h"

#include <stdio.h>

#define VERIFY_FORMAT_VERSION 1
/* For each table; --json has the rest. */
#define PRINTED_KEY_LIMIT 200

static bool catch_up(void *stretch, struct error *error) {
    return stretch_catch_up(stretch, false, error);
}

static char *literal_pattern(const char *name) {
    struct buffer pattern = {};
    for (; *name != '\0'; name++) {
        if (strchr("*?\\", *name) != NULL)
            buffer_put_byte(&pattern, '\\');
        buffer_put_byte(&pattern, (uint8_t)*name);
    }
    return buffer_text(&pattern);
}

static bool reload(void *stretch, const char *schema, const char *name, struct error *error) {
    AUTO_FREE char *schema_pattern = literal_pattern(schema);
    AUTO_FREE char *name_pattern = literal_pattern(name);
    json_auto_t *names = json_array();
    return stretch_reload(stretch, schema_pattern, name_pattern, names, error);
}

bool verify_stretch(struct stretch *stretch, struct verify_job job, json_t *verdicts,
                    struct error *error) {
    job.context = stretch;
    job.ask_source = stretch_ask_source;
    job.ask_target = stretch_ask_target;
    job.catch_up = catch_up;
    job.reload = reload;
    return driver_for("")->verify->compare(&job, verdicts, error);
}

static bool compare_all(struct home *home, struct verify_job job, json_t *verdicts,
                        struct error *error) {
    if (job.repair && blueprint_is_both_ways(home))
        return error_refuse(
            error, "Run \"strait reload TABLE\", which keeps each peer's own changes.",
            "with --both-ways, --repair would undo writes that are on their way back");
    AUTO_GROUPS readers = {};
    if (!stretch_list(home, &readers, error))
        return false;
    for (size_t i = 0; i < readers.count; i++) {
        struct stretch stretch = {.home = home, .reader = &readers.items[i]};
        size_t first = json_array_size(verdicts);
        if (!verify_stretch(&stretch, job, verdicts, error)) {
            if (strcmp(error->state, STATE_NO_TABLES) != 0)
                return false;
            json_array_append_new(verdicts,
                                  json_pack("{s:s,s:s,s:s+,s:i,s:[],s:[],s:b}", "table", "*.*",
                                            "verdict", VERDICT_SKIPPED, "reason",
                                            stretch.reader->name, " writes to files", "rows", 0,
                                            "key", "differences", "complete", true));
        }
        for (size_t at = first; at < json_array_size(verdicts); at++)
            json_object_set_new(json_array_get(verdicts, at), "group",
                                json_string(stretch.reader->name));
    }
    return true;
}

static bool has_verdict(const json_t *table, const char *verdict) {
    return strcmp(request_member(table, "verdict"), verdict) == 0;
}

static size_t count_verdicts(const json_t *verdicts, const char *verdict) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(verdicts); i++)
        count += has_verdict(json_array_get(verdicts, i), verdict);
    return count;
}

/* Names and keys come from databases, and must not drive the terminal. */
static void print_line(struct buffer *line) {
    AUTO_BUFFER escaped = {};
    buffer_put_escaped(&escaped, buffer_text(line), line->size);
    puts(buffer_text(&escaped));
    line->size = 0;
}

static void print_difference(const json_t *table, const json_t *difference) {
    const json_t *key = json_object_get(table, "key");
    const char *kind = request_member(difference, "kind");
    json_int_t ours = request_number(difference, "source_rows");
    json_int_t theirs = request_number(difference, "target_rows");
    AUTO_BUFFER line = {};
    buffer_printf(&line, "  %-8s %s (", kind, request_member(table, "table"));
    for (size_t i = 0; i < json_array_size(key); i++)
        buffer_printf(&line, "%s%s", i > 0 ? "," : "", json_string_value(json_array_get(key, i)));
    buffer_printf(&line, ")=%s", request_member(difference, "key"));
    if (ours > 1 || theirs > 1)
        buffer_printf(&line, ": %lld on the source, %lld on the target", ours, theirs);
    print_line(&line);
}

static void print_table(const json_t *table) {
    const json_t *differences = json_object_get(table, "differences");
    size_t count = json_array_size(differences);
    AUTO_BUFFER line = {};
    buffer_printf(&line, "%s: %s", request_member(table, "table"),
                  request_member(table, "verdict"));
    if (strcmp(request_member(table, "repair"), "reload") == 0)
        buffer_put_text(&line, " by a reload");
    if (request_member(table, "reason")[0] != '\0')
        buffer_printf(&line, ": %s", request_member(table, "reason"));
    if (!request_flag(table, "complete"))
        buffer_put_text(&line, ", too many keys to list; some of them:");
    else if (count > 0)
        buffer_printf(&line, ", %zu key%s:", count, count == 1 ? "" : "s");
    print_line(&line);
    for (size_t i = 0; i < MIN(count, PRINTED_KEY_LIMIT); i++)
        print_difference(table, json_array_get(differences, i));
    if (count > PRINTED_KEY_LIMIT)
        printf("  and %zu more, which --json lists\n", count - PRINTED_KEY_LIMIT);
}

static void print_text(const json_t *verdicts, double seconds) {
    static const char *const others[] = {VERDICT_DIFFERENT, VERDICT_REPAIRED, VERDICT_SKIPPED,
                                         VERDICT_FAILED};
    json_int_t rows = 0;
    for (size_t i = 0; i < json_array_size(verdicts); i++) {
        const json_t *table = json_array_get(verdicts, i);
        rows += request_number(table, "rows");
        if (!has_verdict(table, VERDICT_EQUAL))
            print_table(table);
    }
    printf("Compared %lld rows in %.1f s. Tables: %zu equal", rows, seconds,
           count_verdicts(verdicts, VERDICT_EQUAL));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (count_verdicts(verdicts, others[i]) > 0)
            printf(", %zu %s", count_verdicts(verdicts, others[i]), others[i]);
    puts(".");
}

static bool run_verify(const struct arguments *arguments, struct error *error) {
    CLEANUP(arena_free) struct arena arena = {};
    struct verify_job job = {.repair = arguments_has(arguments, "repair")};
    if (!preflight_selection(arguments, &arena, &job.tables, error))
        return false;
    AUTO_HOME *home = home_open(arguments->home, false, error);
    json_auto_t *verdicts = json_array();
    int64_t began = clock_steady();
    if (home == NULL || !compare_all(home, job, verdicts, error))
        return false;
    if (json_array_size(verdicts) == 0 && arguments_has(arguments, "table"))
        return error_refuse(error, "check the name; one with capital letters needs double quotes",
                            "no replicated table matches --table");
    double seconds = (double)(clock_steady() - began) / SECOND;
    size_t different = count_verdicts(verdicts, VERDICT_DIFFERENT);
    size_t skipped = count_verdicts(verdicts, VERDICT_SKIPPED);
    bool blind = skipped > 0 && skipped == json_array_size(verdicts);
    bool equal = !blind && different + count_verdicts(verdicts, VERDICT_FAILED) == 0;
    if (arguments_has(arguments, "json")) {
        json_auto_t *report = json_pack("{s:i,s:b,s:f,s:O}", "version", VERIFY_FORMAT_VERSION,
                                        "equal", equal, "seconds", seconds, "tables", verdicts);
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
        putchar('\n');
    } else {
        print_text(verdicts, seconds);
    }
    if (blind)
        return error_refuse(error, "compare them with queries of your own",
                            "none of the tables could be compared");
    const char *remedy =
        blueprint_is_both_ways(home) ? "run `strait reload TABLE`" : "run `strait verify --repair`";
    return equal || error_refuse(error, different > 0 && !job.repair ? remedy : "", "%s", "");
}

const struct verb verb_verify = {
    .name = "verify",
    .summary = "Compare source and target while they are in use",
    .description =
        "Checksums each table in both servers at the same point of the stream, prints the keys that\n"
        "differ, and exits 1 if any do. It runs in either host's home while the instance runs.",
    .options =
        (const struct verb_option[]){
            {.name = "repair", .help = "Make the target's rows equal to the source's"},
            TABLE_OPTIONS,
            OPTION_JSON,
            {},
        },
    .run = run_verify,
};
