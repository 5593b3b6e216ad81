#include "control/params/config.h"
#include "control/params/login.h"
#include "control/params/words.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"
#include "dataplane/flow/clauses.h"
#include "tests/unit/support.h"

#include <sys/stat.h>

#define EXTRACT "EXTRACT e\nEXTTRAIL ./dirdat/lt\n"

static void write_file(const char *path, const char *text) {
    struct error error;
    assert_ok(file_replace(path, text, strlen(text), &error), &error);
}

static struct config *parse(const char *text) {
    CLEANUP(problems_free) struct problems problems = {};
    struct config *config = config_parse(".", "a.prm", text, strlen(text), &problems);
    for (size_t i = 0; i < problems.count; i++)
        if (problems.items[i].severity == SEVERITY_ERROR)
            fail_msg("line %d: %s", problems.items[i].place.line, problems.items[i].message);
    return config;
}

/* `expected` starts the first error, as line:column: message. */
static void assert_error(const char *text, const char *expected) {
    CLEANUP(problems_free) struct problems problems = {};
    config_free(config_parse(".", "a.prm", text, strlen(text), &problems));
    for (const struct problem *at = problems.items; at < problems.items + problems.count; at++) {
        AUTO_FREE char *found =
            memory_printf("%d:%d: %s", at->place.line, at->place.column, at->message);
        if (at->severity == SEVERITY_ERROR && strstr(found, expected) == NULL)
            fail_msg("\"%s\" lacks \"%s\"", found, expected);
        if (at->severity == SEVERITY_ERROR)
            return;
    }
    fail_msg("no error like \"%s\"", expected);
}

static void assert_pattern(struct table_pattern pattern, const char *schema, const char *name) {
    assert_string_equal(pattern.schema, schema);
    assert_string_equal(pattern.name, name);
}

static void writing_rules_change_nothing(UNUSED void **state) {
    static const char *const spellings[] = {
        "EXTRACT ESHOP\nRMTHOST far-1.example, MGRPORT 7810\nRMTTRAIL ./dirdat/rt\nTABLE public.orders;\n",
        "\xef\xbb\xbf  extract eshop -- it's ours\r\n\r\nrmthost far-1.example mgrport 7810\r\n"
        "rmttrail ./dirdat/rt\r\ntable PUBLIC.Orders ;",
        "COMMENT don't\nExtract Eshop\nRMTHOST, far-1.example , & -- more\n MGRPORT 7810\n"
        "RMTTRAIL './dirdat/rt'\nTABLE\n  shop.\"public\".\"orders\"\n;--end",
        "MACRO #host BEGIN far-1.example END;\nMACRO #Of PARAM (#s, #t) BEGIN\n #s.ord#t\nEND;\n"
        "EXTRACT eshop\nRMTHOST #host(),\n MGRPORT 7810\nRMTTRAIL ./dirdat/rt\nTABLE #of(public, ers);",
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct config *config = parse(spellings[i]);
        const struct output_config *output = config->extract.outputs;
        assert_int_equal(config->kind, CONFIG_EXTRACT);
        assert_string_equal(config->group, "ESHOP");
        assert_string_equal(output->remote_host, "far-1.example");
        assert_int_equal(output->remote_port, 7810);
        assert_string_equal(output->trail, "./dirdat/rt");
        assert_int_equal(output->selection.rule_count, 1);
        assert_pattern(output->selection.rules->source, "public", "orders");
        config_free(config);
    }
}

static void the_manager_has_its_rules_and_defaults(UNUSED void **state) {
    struct config *config = parse(
        "PORT 1\nPORT 7900\nAUTOSTART EXTRACT e*\nAUTORESTART ER *\n"
        "AUTORESTART REPLICAT r1, RETRIES 5, WAITSECONDS 3\n"
        "PURGEOLDEXTRACTS ./dirdat/*, usecheckpoint, MINKEEPFILES 4, minkeepdays 2\n"
        "ACCESSRULE, PROG *, IPADDR 10.1.*, DENY\nLAGINFOMINUTES 0\nLAGREPORTHOURS 1");
    const struct manager_config *manager = &config->manager;
    assert_int_equal(manager->port, 7900);
    assert_string_equal(manager->autostart->name, "E*");
    assert_false(manager->autostart->replicats);
    assert_int_equal(manager->restarts[0].wait, 2 * MINUTE);
    assert_int_equal(manager->restarts[1].retries, 5);
    assert_int_equal(manager->restarts[1].wait, 3 * SECOND);
    assert_string_equal(manager->purges->trails, "./dirdat/*");
    assert_int_equal(manager->purges->keep_time, 48 * HOUR);
    assert_int_equal(manager->purges->keep_files, 1);
    assert_true(manager->access->deny);
    assert_int_equal(manager->lag_info, 0);
    assert_int_equal(manager->lag_critical, -1);
    assert_int_equal(manager->lag_report, HOUR);
    config_free(config);
}

static void switches_and_tables_follow_their_lines(UNUSED void **state) {
    struct config *config = parse(
        "EXTRACT e\nTABLEEXCLUDE *.tmp*\nWARNLONGTRANS 12h, checkintervals 10 m\n"
        "EXTTRAIL a\nTABLE s.a;\nIGNOREDELETES\nTABLE s.b;\n"
        "EXTTRAIL b\nTABLEEXCLUDE s.x;\nGETDELETES\nTABLE s.*;");
    const struct selection *first = &config->extract.outputs[0].selection;
    const struct selection *second = &config->extract.outputs[1].selection;
    assert_int_equal(config->extract.long_transaction, 12 * HOUR);
    assert_int_equal(config->extract.long_transaction_check, 10 * MINUTE);
    assert_false(first->rules[0].switches.ignore_deletes);
    assert_true(first->rules[1].switches.ignore_deletes);
    assert_null(first->rules[1].clauses);
    assert_false(second->rules[0].switches.ignore_deletes);
    assert_int_equal(first->excluded_count, 1);
    assert_true(selection_takes(second, &(struct table){.schema = "s", .name = "y"}));
    assert_false(selection_takes(second, &(struct table){.schema = "s", .name = "x"}));
    assert_false(selection_takes(second, &(struct table){.schema = "s", .name = "tmp1"}));
    config_free(config);
}

static void errors_and_lookups_are_translated(UNUSED void **state) {
    struct config *config = parse(
        "REPLICAT r\nREPERROR (-1, IGNORE)\nREPERROR 22p02, RETRYOP MAXRETRIES 3\nDISCARDFILE , PURGE\n"
        "MAP a.b, TARGET c.d, REPERROR (1403, DISCARD), SQLEXEC (ID x, QUERY 'select '':p'', a::p'\n"
        "'where b = :P', PARAMS (p = id));");
    const struct replicat_config *replicat = &config->replicat;
    const struct clauses *clauses = replicat->selection.rules->clauses;
    assert_string_equal(replicat->error_rules[0].state, "23505");
    assert_string_equal(replicat->error_rules[1].state, "22P02");
    assert_int_equal(replicat->error_rules[1].retries, 3);
    assert_int_equal(clauses->error_rules->action, ACTION_DISCARD);
    assert_string_equal(clauses->lookups->query, "select ':p', a::p where b = $1");
    assert_string_equal(config->discard.path, "dirrpt/R.dsc");
    assert_true(config->discard.purge);
    config_free(config);
}

static void each_mistake_has_its_place(UNUSED void **state) {
    static const char *const cases[][2] = {
        {"EXTRACT e\n  EXTRAIL x", "2:3: unknown parameter EXTRAIL; did you mean EXTTRAIL?"},
        {EXTRACT "TABLE a.b\nTABLE a.c;", "3:10: expected \";\""},
        {EXTRACT "TABLE a.b, COLSEXEPT (x);",
         "3:12: unknown option COLSEXEPT; did you mean COLSEXCEPT?"},
        {EXTRACT "TABLE a.b, FILTER (@STRFND (x, 'a') > 0);",
         "3:20: unknown function @STRFND; did you"},
        {EXTRACT "TABLE a.b, FILTER (@STREXT (x, 1) = 'a');",
         "3:20: @STREXT cannot take 2 arguments"},
        {EXTRACT "TABLE a.b, FILTER (@RANGE (3, 2));", "3:20: @RANGE: expected whole numbers"},
        {EXTRACT "TABLE \"é\".b, WHERE (x = );", "3:25: expected a column, a value or a function"},
        {EXTRACT "TABLE a.b, TOKENS (t = @GETENV ('GGHEADER', 'OPTYP'));",
         "did you mean 'GGHEADER', 'OPTYPE'"},
        {EXTRACT "TABLE \"a.b;", "3:7: this \" is never closed"},
        {EXTRACT "PORT 7809", "3:1: PORT is not a parameter of an Extract"},
        {EXTRACT "CUSEREXIT x.so run", "3:1: CUSEREXIT is not supported"},
        {EXTRACT "#nope (1)", "3:1: no macro #nope"},
        {EXTRACT "INCLUDE nowhere.inc", "3:9: cannot include nowhere.inc"},
        {EXTRACT "MACRO #m PARAMS (#a) BEGIN #a END;\n#m(1, 2)",
         "4:1: #m takes 1 arguments, not 2"},
        {"EXTRACT e\nRMTTRAIL x\nTABLE a.b;", "2:1: RMTTRAIL needs a RMTHOST"},
        {"EXTRACT e\nTABLE a.b;", "1:1: an Extract needs an EXTTRAIL"},
        {"EXTRACT ../e", "1:9: a group's name"},
        {"REPLICAT r\nTARGETDB LIBFILE x.so", "2:10: TARGETDB LIBFILE is not supported"},
        {"REPLICAT r\nUSERID u, PASSWORD top,secret", "2:24: unknown option after PASSWORD; put"},
        {"PORT 70000", "1:6: expected a whole number from 1 to 65535"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_error(cases[i][0], cases[i][1]);
}

static char *repeat(const char *start, const char *piece, size_t count) {
    AUTO_BUFFER text = {};
    buffer_put_text(&text, start);
    while (count-- > 0)
        buffer_put_text(&text, piece);
    return memory_text(buffer_text(&text));
}

static void limits_are_refused(UNUSED void **state) {
    write_file("self.inc", "OBEY self.inc\n");
    assert_error("INCLUDE self.inc", "limit of 16 nested includes");
    assert_error("MACRO #m BEGIN #m() END;\n#m()", "limit of 16 nested includes");
    AUTO_BUFFER bomb = {};
    buffer_put_text(&bomb, "MACRO #m0 BEGIN END;\n");
    for (int i = 1; i <= 12; i++) {
        AUTO_FREE char *call = memory_printf("#m%d ", i - 1);
        AUTO_FREE char *calls = repeat("", call, 10);
        buffer_printf(&bomb, "MACRO #m%d BEGIN %s END;\n", i, calls);
    }
    buffer_put_text(&bomb, "#m12");
    assert_error(buffer_text(&bomb), "limit of 1000000 words");
    AUTO_FREE char *deep = repeat(EXTRACT "TABLE a.b, WHERE (", "(", 100000);
    assert_error(deep, "limit of 64 nested");
    AUTO_FREE char *long_sum = repeat(EXTRACT "TABLE a.b, WHERE (1", "+1", 100000);
    assert_error(long_sum, "limit of 1000 operators");
}

static void includes_are_spliced_and_named_in_errors(UNUSED void **state) {
    struct error error;
    assert_int_equal(mkdir("dirprm", 0700), 0);
    write_file("dirprm/e.prm", EXTRACT "INCLUDE ./dirprm/macros.mac\nOBEY tables.inc");
    write_file("dirprm/macros.mac", "MACRO #t PARAMS (#n) BEGIN TABLE s.#n; END;");
    write_file("dirprm/tables.inc", "#t(a)\n#t({b, TARGET s.c})");
    struct config *config = parse("INCLUDE dirprm/e.prm");
    assert_pattern(config->extract.outputs->selection.rules[1].target, "s", "c");
    config_free(config);
    write_file("dirprm/tables.inc", "#t(a)\nCHECKPARAMS");
    assert_fails(config_load(".", "dirprm/e.prm", &error) != NULL, &error, ERROR_FAILED,
                 "dirprm/tables.inc:2:1: CHECKPARAMS is not available");
}

static void quoted_text_reads_back(UNUSED void **state) {
    static const char *const pieces[] = {"a", "Z", " ",  "\"", "'", "*", "?", "\\",
                                         ".", ";", "--", "#m", "é", "(", "&"};
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        AUTO_BUFFER name = {};
        AUTO_BUFFER file = {};
        for (uint64_t i = 1 + random_below(&seed, 5); i > 0; i--)
            buffer_put_text(&name, pieces[random_below(&seed, COUNT_OF(pieces))]);
        const char *text = buffer_text(&name);
        buffer_put_text(&file, EXTRACT "SOURCEDB ");
        quote_text(&file, text);
        buffer_put_text(&file, "\nTABLE ");
        quote_table(&file, text, text);
        buffer_put_text(&file, ";");
        struct config *config = parse(buffer_text(&file));
        const struct table_pattern *pattern = &config->extract.outputs->selection.rules->source;
        assert_string_equal(config->login.database, text);
        assert_true(pattern_matches(pattern, text, text));
        assert_false(pattern_has_wildcard(pattern));
        config_free(config);
    }
}

static void commands_and_patterns_are_read(UNUSED void **state) {
    CLEANUP(arena_free) struct arena arena = {};
    struct error error;
    struct table_pattern pattern;
    struct word *words;
    size_t count;
    assert_ok(
        words_split(&arena, "add trandata \"My s\".t*, 'a b' -- c\r\n", &words, &count, &error),
        &error);
    assert_int_equal(count, 4);
    assert_string_equal(words[3].text, "a b");
    assert_ok(pattern_parse(&arena, words[2].written, &pattern, &error), &error);
    assert_pattern(pattern, "My s", "t*");
    assert_ok(pattern_parse(&arena, "Orders", &pattern, &error), &error);
    assert_pattern(pattern, "*", "orders");
    assert_fails(pattern_parse(&arena, "a b", &pattern, &error), &error, ERROR_USAGE, "one name");
    assert_fails(pattern_parse(&arena, "a--b", &pattern, &error), &error, ERROR_USAGE, "one name");
    assert_true(wildcard_matches("a?*c", "aébbc"));
    assert_false(wildcard_matches("a??c", "aéc"));
}

static void assert_login(const char *lines, const char *expected) {
    struct config *config = parse(lines);
    struct error error;
    AUTO_FREE char *found = login_resolve(&config->login, config, ".", &error);
    assert_string_equal(found != NULL ? found : error.message, expected);
    config_free(config);
}

static void logins_resolve(UNUSED void **state) {
    write_file(
        "my.ini",
        "\xef\xbb\xbf[Shop]\r\ndatabase = it's\r\nHostName=db\r\nLogonID=a\r\n[b]\r\nPort=1\r\n");
    assert_login("SETENV (ODBCINI=\"my.ini\")\nSOURCEDB shop USERID gg, PASSWORD p#1",
                 "dbname='it\\'s' host='db' user='a' user='gg' password='p#1'");
    assert_login("SETENV (ODBCINI = my.ini)\nSOURCEDB nope", "./my.ini has no section [nope]");
    assert_login("SOURCEDB postgresql://h/d?sslmode=require, USERID 'a&'",
                 "postgresql://h/d?sslmode=require&user=%61%26");
    assert_login("SOURCEDB 'host=h dbname=d'", "host=h dbname=d");
    assert_login("SOURCEDB d@h:5433", "dbname='d' host='h' port='5433'");
    assert_login("SETENV (ODBCINI=\"\")\nSOURCEDB strait_test_service",
                 "service='strait_test_service'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writing_rules_change_nothing),
        cmocka_unit_test(the_manager_has_its_rules_and_defaults),
        cmocka_unit_test(switches_and_tables_follow_their_lines),
        cmocka_unit_test(errors_and_lookups_are_translated),
        folder_test(each_mistake_has_its_place),
        folder_test(limits_are_refused),
        folder_test(includes_are_spliced_and_named_in_errors),
        cmocka_unit_test(quoted_text_reads_back),
        cmocka_unit_test(commands_and_patterns_are_read),
        folder_test(logins_resolve),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
