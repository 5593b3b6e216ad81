/* Rows are written as text: values with | between them, in which N is NULL, U unchanged and _
 * absent. A change is its kind's initial, then its rows: "U 1|a > 1|b". */
#include "control/params/config.h"
#include "dataplane/base/clock.h"
#include "dataplane/flow/mapper.h"
#include "tests/unit/support.h"

#include <inttypes.h>

static const struct column columns[] = {
    {"id", "integer", COLUMN_INTEGER, true},
    {"amount", "numeric", COLUMN_DECIMAL, false},
    {"name", "text", COLUMN_TEXT, false},
};

struct rig {
    struct config *config;
    struct catalog *catalog;
    struct mapper *mapper;
    const struct table *table;
    struct buffer out;
    struct arena arena;
};

static void put_row(struct buffer *out, const struct table *table, const struct value *row) {
    for (size_t i = 0; i < table->column_count; i++) {
        buffer_put_byte(out, i == 0 ? ' ' : '|');
        if (row[i].kind == VALUE_TEXT)
            buffer_append(out, row[i].text, row[i].size);
        else
            buffer_put_byte(out, (uint8_t)"_NU"[row[i].kind]);
    }
}

static bool collect(void *context, UNUSED const struct mapping *mapping,
                    const struct record *record, UNUSED struct error *error) {
    struct buffer *out = context;
    buffer_printf(out, "%s%c", out->size > 0 ? "; " : "", "IUDTL"[record->kind - RECORD_INSERT]);
    if (strcmp(record->table->name, "t") != 0)
        buffer_printf(out, ":%s.%s", record->table->schema, record->table->name);
    if (record->before != NULL)
        put_row(out, record->table, record->before);
    if (record->before != NULL && record->after != NULL)
        buffer_put_text(out, " >");
    if (record->after != NULL)
        put_row(out, record->table, record->after);
    if (record->kind == RECORD_ROWS)
        buffer_printf(out, " %.*s", (int)record->size, record->text);
    for (size_t i = 0; i < record->token_count; i++)
        buffer_printf(out, " %s=%s", record->tokens[i].name, record->tokens[i].text);
    return true;
}

static void rig_open(struct rig *rig, const char *lines, bool full_before) {
    static const struct transaction transaction = {
        .xid = 7, .origin = "", .time = 86400 * SECOND + 5};
    CLEANUP(problems_free) struct problems problems = {};
    AUTO_FREE char *text = memory_printf("REPLICAT r\n%s", lines);
    *rig = (struct rig){.config = config_parse(NULL, "r.prm", text, strlen(text), &problems),
                        .catalog = catalog_new()};
    if (problems.totals[SEVERITY_ERROR] > 0)
        fail_msg("%s: %s", lines, problems.items[problems.count - 1].message);
    rig->table =
        catalog_add(rig->catalog, &(struct table){"s", "t", "", "", "", "UTF8", full_before,
                                                  COUNT_OF(columns), columns, 0});
    rig->mapper = mapper_new(&(struct mapper_options){.selection = &rig->config->replicat.selection,
                                                      .catalog = rig->catalog,
                                                      .group = "R",
                                                      .emit = collect,
                                                      .context = &rig->out});
    mapper_begin(rig->mapper, &transaction, (struct trail_position){});
}

static void rig_close(struct rig *rig) {
    mapper_free(rig->mapper);
    catalog_free(rig->catalog);
    config_free(rig->config);
    buffer_free(&rig->out);
    arena_free(&rig->arena);
}

static const struct value *read_row(struct arena *arena, const char *text) {
    struct value *row = arena_zeroed(arena, COUNT_OF(columns), sizeof *row);
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        size_t size = strcspn(text, "| ");
        const char *mark = size == 1 ? strchr("_NU", *text) : NULL;
        row[i] = value_of(text, size);
        if (mark != NULL)
            row[i].kind = *mark == '_' ? VALUE_ABSENT : *mark == 'N' ? VALUE_NULL : VALUE_UNCHANGED;
        text += size + 1;
    }
    return row;
}

/* What comes out, or the error's message. */
static const char *map(struct rig *rig, const char *change) {
    static const char kinds[] = "IUDTL";
    struct record record = {.kind = RECORD_INSERT + (strchr(kinds, change[0]) - kinds),
                            .table = rig->table};
    const char *second = strstr(change, " > ");
    if (record.kind == RECORD_DELETE || second != NULL)
        record.before = read_row(&rig->arena, change + 2);
    if (record.kind == RECORD_INSERT || record.kind == RECORD_UPDATE)
        record.after = read_row(&rig->arena, second != NULL ? second + 3 : change + 2);
    if (record.kind == RECORD_ROWS)
        record.size = strlen(record.text = change + 2);
    struct error error;
    rig->out.size = 0;
    return mapper_map(rig->mapper, &record, &error) ? buffer_text(&rig->out)
                                                    : arena_text(&rig->arena, error.message);
}

static void assert_maps(const char *lines, bool full_before, const char *change,
                        const char *expected) {
    CLEANUP(rig_close) struct rig rig;
    rig_open(&rig, lines, full_before);
    const char *found = map(&rig, change);
    if (expected[0] == '!' ? strstr(found, expected + 1) == NULL : strcmp(found, expected) != 0)
        fail_msg("%s\n%s gave \"%s\", not \"%s\"", lines, change, found, expected);
}

static void assert_value(const char *expression, const char *row, const char *expected) {
    AUTO_FREE char *lines =
        memory_printf("MAP s.t, INSERTALLRECORDS, COLMAP (v = %s);", expression);
    AUTO_FREE char *change = memory_printf("I %s", row);
    AUTO_FREE char *result = memory_printf("%s%s", expected[0] == '!' ? "" : "I ", expected);
    assert_maps(lines, true, change, result);
}

static void expressions_have_their_values(UNUSED void **state) {
    static const char *const cases[][2] = {
        {"1+2*3-id", "0"},
        {"0.1 + 0.2", "0.3"},
        {"amount*100", "1250.00"},
        {"-amount", "-12.50"},
        {"1 / 8", "0.125"},
        {"2 / 3", "0.66666666666666666667"},
        {"-7 \\ 3", "-1"},
        {"99999999999999999999 + 1", "100000000000000000000"},
        {"'1e3' + '1.5E-2'", "1000.015"},
        {"9223372036 * 9223372036.5", "85070591719078471314.0"},
        {"1 / 0", "!division by zero"},
        {"name + 1", "!v is INVALID for a row of s.t"},
        {"@COLTEST (1 / 0, INVALID)", "1"},
        {"amount = 12.5 AND id < '10'", "1"},
        {"'7' < '10'", "0"},
        {"NOT (id != 7 OR 0)", "1"},
        {"@NULL + 1", "N"},
        {"@NULL OR 1", "1"},
        {"@COLSTAT (MISSING) + @NULL", "_"},
        {"name = @NULL", "0"},
        {"name <> @ABSENT", "1"},
        {"@IF (id > 5, 'big', 1 / 0)", "big"},
        {"@CASE (id, 1, 'a', 7, 'b')", "b"},
        {"@CASE (id, 1, 'a')", "_"},
        {"@CASE (id, 1, 'a', 'z')", "z"},
        {"@EVAL (id > 9, 'a', id > 6, 'b', 'c')", "b"},
        {"@VALONEOF (name, 'x', 'héllo')", "1"},
        {"@STRCAT (name, '-', id)", "héllo-7"},
        {"@STRNCAT (name, 2, 'abc', 9)", "héabc"},
        {"@STREXT (name, 2, 4)", "éll"},
        {"@STRFIND (name, 'l', 4)", "4"},
        {"@STRLEN (name)", "5"},
        {"@STRUP (name)", "HÉLLO"},
        {"@STRSUB (name, 'l', 'o', 'o', '')", "héoo"},
        {"@STRCAT (@STRLTRIM (' a '), @STRRTRIM (' b '), @STRTRIM (' c '))", "a  bc"},
        {"@STRCMP ('a', 'b')", "-1"},
        {"@STRNCMP ('ab', 'ac', 1)", "0"},
        {"@STREQ (id, '7')", "1"},
        {"@NUMSTR ('007.50')", "7.50"},
        {"@STRNUM (-id, RIGHTZERO, 4)", "-007"},
        {"@DATE ('YYYY-MM-DD DOWA DDD', 'DD/MMM/YY', '29/feb/24')", "2024-02-29 THU 060"},
        {"@DATE ('JTS', 'YYYYMMDD', 19700101, 'HHMI', '0001')", "210866760060000000"},
        {"@DATE ('YYYY', 'YYYYMMDD', 20230229)", "!not a date"},
        {"@DATE ('DD HH:MI', 'YYYY', @GETENV ('GGHEADER', 'COMMITTIMESTAMP'))", "02 00:00"},
        {"@DATEDIFF ('DD', '2023-12-31 23:00:00', '2024-03-01')", "61"},
        {"@DATEDIFF ('SS', '2024-01-01 02:00:00+02', '2024-01-01:00:00:30')", "30"},
        {"@DATENOW () > '2020-01-01'", "1"},
        {"@TOKEN ('none')", "N"},
        {"@BEFORE (name)", "_"},
        {"@GETENV (\"GGHEADER\", \"TABLENAME\")", "s.t"},
        {"@GETENV ('TRANSACTION', 'XID')", "7"},
        {"@GETENV ('GGHEADER', 'COMMITTIMESTAMP')", "1970-01-02 00:00:00.000005"},
        {"amonut", "!r.prm:2:40: s.t has no column amonut; did you mean amount?"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_value(cases[i][0], "7|12.50|héllo", cases[i][1]);
    assert_value("amount > 99999999999999999999999", "1|NaN|x", "1");
}

/* Twenty zeros on each side force GMP, which must agree with 64-bit arithmetic. */
static void small_and_large_arithmetic_agree(UNUSED void **state) {
    uint64_t seed = 5;
    for (const char *operation = "+-*/\\"; *operation != '\0'; operation++) {
        AUTO_FREE char *lines = memory_printf(
            "MAP s.t, INSERTALLRECORDS, COLMAP (v = id %c amount = @STRCAT (id, name) %c amount);",
            *operation, *operation);
        CLEANUP(rig_close) struct rig rig;
        rig_open(&rig, lines, true);
        for (int round = 0; round < 2000; round++) {
            int64_t left = (int64_t)random_below(&seed, UINT64_C(1) << random_below(&seed, 58));
            int64_t right = (int64_t)random_below(&seed, UINT64_C(1) << random_below(&seed, 40));
            AUTO_FREE char *change =
                memory_printf("I %" PRId64 ".%d|%" PRId64 ".5|000000000000000000",
                              round % 2 ? left : -left, round % 10, right);
            assert_string_equal(map(&rig, change), "I 1");
        }
    }
}

#define BIG "MAP s.t, WHERE (amount > 10);"
#define HISTORY                                                                                    \
    "MAP s.t, INSERTALLRECORDS, COLMAP (USEDEFAULTS, op = @GETENV ('GGHEADER', 'OPTYPE'));"

static void changes_with_whole_old_rows(UNUSED void **state) {
    static const char *const cases[][3] = {
        {"MAP s.*, TARGET r.h_*;", "I 1|2|a", "I:r.h_t 1|2|a"},
        {"MAP s.*; MAP *.t;", "I 1|2|a", "I 1|2|a"},
        {"MAP s.*; MAP s.t, COLSEXCEPT (name); MAP s.t, TARGET s.u;", "I 1|2|a",
         "I 1|2; I:s.u 1|2|a"},
        {"MAPEXCLUDE s.t\nMAP s.*;", "I 1|2|a", ""},
        {BIG, "I 1|N|a", ""},
        {BIG, "U 1|20|a > 1|30|U", "U 1|20|a > 1|30|U"},
        {BIG, "U 1|5|a > 1|30|U", "I 1|30|a"},
        {BIG, "U 1|20|a > 1|5|b", "D 1|20|a"},
        {BIG, "U 1|1|a > 1|2|a", ""},
        {BIG, "D 1|20|a", "D 1|20|a"},
        {BIG, "D 1|2|a", ""},
        {BIG, "L 1\t20\ta\\tb\\\\\n2\t5\tx\n3\t11\t\\N\n", "L 1\t20\ta\\tb\\\\\n3\t11\t\\N\n"},
        {"IGNOREDELETES\n" BIG, "U 1|20|a > 1|5|b", ""},
        {"MAP s.t, FILTER (ON UPDATE, amount > 10);", "I 1|2|a", "I 1|2|a"},
        {"MAP s.t, FILTER (ON UPDATE, @BEFORE (amount) <> amount);", "U 1|2|a > 1|2|b", ""},
        {"MAP s.t, COLMAP (k = id + 1, n = @STRUP (name)), KEYCOLS (k);", "U 1|2|a > 5|2|U",
         "U 2|_ > 6|A"},
        {"MAP s.t, TOKENS (tk-name = name);", "L 1\t2\ta\n3\t4\tb\n",
         "L 1\t2\ta\n tk-name=a; L 3\t4\tb\n tk-name=b"},
        {HISTORY, "U 1|2|a > 3|4|U", "I 3|4|a|PK UPDATE"},
        {HISTORY, "D 1|2|a", "I 1|2|a|DELETE"},
        {HISTORY, "T", "I _|_|_|TRUNCATE"},
        {"GETUPDATEBEFORES\n" HISTORY, "U 1|2|a > 1|4|a", "I 1|2|a|UPDATE; I 1|4|a|UPDATE"},
        {"UPDATEDELETES\nMAP s.t;", "D 1|2|a", "U 1|2|a > 1|2|a"},
        {"INSERTDELETES\nMAP s.t;", "D 1|2|a", "I 1|2|a"},
        {"IGNORETRUNCATES\nMAP s.t;", "T", ""},
        {"MAP s.t, FILTER (@RANGE (1, 2, id));", "T", "!would erase the rows of the other ranges"},
        {"MAP s.t, WHERE (id = 1), EVENTACTIONS (ABORT);", "I 1|2|a", "!EVENTACTIONS met a change"},
        {"MAP s.t, FILTER (@RANGE (1, 2));", "T", "!cannot tell which columns"},
        {"MAP s.t, COLMAP (USEDEFAULTS, at = @DATENOW ());", "I 1|2|a", "!no key is left"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_maps(cases[i][0], true, cases[i][1], cases[i][2]);
}

static void changes_with_keys_alone(UNUSED void **state) {
    static const char *const cases[][3] = {
        {BIG, "I 1|20|a", "!r.prm:2:17: the filter needs the old value of amount"},
        {"MAP s.t, COLSEXCEPT (id);", "I 1|2|a", "!no key is left"},
        {"MAP s.t, KEYCOLS (name);", "I 1|2|a", "!the key needs the old value of name"},
        {"MAP s.t, WHERE (id > 1);", "D 2|_|_", "D 2|_|_"},
        {"MAP s.t, WHERE (id > 1);", "U 2|3|U", "U 2|3|U"},
        {"MAP s.t, WHERE (id > 1);", "U 2|_|_ > 1|3|a", "D 2|_|_"},
        {"MAP s.t, WHERE (id > 1);", "U 1|_|_ > 2|3|U", "!does not carry its large column name"},
        {"MAP s.t, COLMAP (k = id, n = @STRUP (name));", "U 1|2|U", "U 1|U"},
        {"MAP s.t, COLMAP (k = id, n = @STRCAT (name, amount));", "U 1|2|U",
         "!does not carry its large"},
        {HISTORY, "D 1|_|_", "I 1|_|_|DELETE"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_maps(cases[i][0], false, cases[i][1], cases[i][2]);
    CLEANUP(rig_close) struct rig needy, content;
    rig_open(&needy, BIG, false);
    rig_open(&content, "MAP s.t, WHERE (id > 1);", false);
    assert_true(selection_needs_before(&needy.config->replicat.selection, needy.table));
    assert_false(selection_needs_before(&content.config->replicat.selection, content.table));
}

static void ranges_share_rows_and_follow_keys(UNUSED void **state) {
    CLEANUP(rig_close) struct rig rig;
    rig_open(
        &rig,
        "MAP s.t, TARGET s.a, FILTER (@RANGE (1, 2));\nMAP s.t, TARGET s.b, FILTER (@RANGE (2, 2, id));",
        false);
    int in_first = 0;
    char previous = '\0';
    for (int id = 0; id < 1000; id++) {
        AUTO_FREE char *insert = memory_printf("I %d|1|x", id);
        AUTO_FREE char *update = memory_printf("U %d|_|_ > %d|1|x", id - 1, id);
        const char *found = map(&rig, insert);
        char share = found[strlen("I:s.")];
        assert_null(strchr(found, ';'));
        in_first += share == 'a';
        found = map(&rig, update);
        if (id > 0)
            assert_int_equal(strchr(found, 'D') != NULL && strchr(found, 'I') != NULL,
                             share != previous);
        previous = share;
    }
    assert_in_range(in_first, 440, 560);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_have_their_values),
        cmocka_unit_test(small_and_large_arithmetic_agree),
        cmocka_unit_test(changes_with_whole_old_rows),
        cmocka_unit_test(changes_with_keys_alone),
        cmocka_unit_test(ranges_share_rows_and_follow_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
