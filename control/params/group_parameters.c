/* The parameters of Extracts and Replicats that have options, apart from TABLE and MAP. */
#include "control/params/grammar.h"

#include <ctype.h>

#define GROUP_NAME_LIMIT 32

#define LOGIN(field) offsetof(struct login, field)
#define LOAD(field) offsetof(struct load_config, field)
#define OUTPUT(field) offsetof(struct output_config, field)
#define DISCARD(field) offsetof(struct discard_config, field)

static KEYWORD_READER(read_name) {
    struct place place = phrase_peek(&parser->phrase)->place;
    const char *name = parse_upper(parser, "a group's name");
    if (name == NULL)
        return false;
    size_t size = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-$#");
    if (size == 0 || size > GROUP_NAME_LIMIT || name[size] != '\0')
        return problems_add(parser->phrase.problems, SEVERITY_ERROR, place,
                            "a group's name is up to %d letters, digits and _ - $ #",
                            GROUP_NAME_LIMIT);
    *(const char **)field = name;
    return true;
}

KEYWORD_READER(read_group_name) {
    if (parser->config->group[0] != '\0')
        return parser_report(parser, SEVERITY_ERROR, "this file already names the group %s",
                             parser->config->group);
    return read_name(parser, keyword, &parser->config->group);
}

const struct keyword login_options[] = {
    {"USERID", read_word, LOGIN(user)},
    {"PASSWORD", read_word, LOGIN(password)},
    {"USERIDALIAS", read_word, LOGIN(alias)},
    {"DOMAIN", read_word, LOGIN(domain)},
    {"SYSDBA", NEEDLESS("it is an Oracle privilege")},
    {"SESSIONCHARSET", pass_value, NEEDLESS("sessions use UTF-8")},
    {"AES128 AES192 AES256 BLOWFISH"},
    {"ENCRYPTKEY", pass_value,
     UNAVAILABLE("add the password to the credential store, and use USERIDALIAS")},
    {},
};

static bool read_login(struct parser *parser, const char **first, const char *what) {
    *first = phrase_word(&parser->phrase, what);
    return *first != NULL && parse_options(parser, login_options, &parser->config->login);
}

KEYWORD_READER(read_database) {
    if (lexeme_is_word(phrase_peek(&parser->phrase), "LIBFILE"))
        return phrase_fail(&parser->phrase,
                           "TARGETDB LIBFILE is not supported: Strait loads no "
                           "adapters; name a database");
    return read_login(parser, &parser->config->login.database, "a DSN, a service or a URI");
}

KEYWORD_READER(read_user) {
    return read_login(parser, &parser->config->login.user, "a user's name");
}

KEYWORD_READER(read_alias) {
    return read_login(parser, &parser->config->login.alias, "an alias");
}

/* (NAME = value), where the value may be quoted, and so may the whole. */
KEYWORD_READER(read_environment) {
    struct phrase *phrase = &parser->phrase;
    bool enclosed = phrase_accept_symbol(phrase, '(');
    AUTO_BUFFER text = {};
    bool in_value = false;
    while (!phrase_at_close(phrase)) {
        const struct lexeme *lexeme = phrase_next(phrase);
        if (in_value && !lexeme->glued && buffer_text(&text)[text.size - 1] != '=')
            buffer_put_byte(&text, ' ');
        buffer_put_text(&text, lexeme->text);
        in_value |= strchr(lexeme->text, '=') != NULL;
    }
    char *value = arena_text(phrase->arena, buffer_text(&text));
    const char *name = strsep(&value, "=");
    if (value == NULL || name[0] == '\0')
        return parser_report(parser, SEVERITY_ERROR, "write SETENV (NAME = \"value\")");
    struct config *config = parser->config;
    struct environment_setting *setting =
        ARENA_PUSH(&config->arena, config->environment, config->environment_count);
    *setting = (struct environment_setting){name, value};
    return !enclosed || phrase_expect_symbol(phrase, ')');
}

KEYWORD_READER(read_report_count) {
    static const struct keyword options[] = {
        {"RATE", read_flag, offsetof(struct report_config, rate)},
        {},
    };
    struct phrase *phrase = &parser->phrase;
    struct report_config *report = &parser->config->report;
    *report = (struct report_config){};
    phrase_accept_word(phrase, "EVERY");
    struct phrase ahead = *phrase;
    const char *number = phrase_next(&ahead)->text;
    if (number[strspn(number, "0123456789")] != '\0' ||
        duration_unit(phrase_peek(&ahead)->text) != 0)
        return phrase_duration(phrase, &report->interval) && parse_options(parser, options, report);
    if (!phrase_number(phrase, 1, INT64_MAX, &report->records))
        return false;
    if (!phrase_accept_word(phrase, "RECORDS"))
        phrase_accept_word(phrase, "RECORD");
    return parse_options(parser, options, report);
}

static KEYWORD_READER(read_bytes) {
    int64_t bytes;
    if (!phrase_number(&parser->phrase, 1, INT64_MAX, &bytes))
        return false;
    *(size_t *)field = (size_t)bytes;
    return true;
}

KEYWORD_READER(read_discard_file) {
    static const struct keyword options[] = {
        {"PURGE APPEND", read_flag, DISCARD(purge)},
        {"MEGABYTES", read_megabytes, DISCARD(limit), .least = 1},
        {"MAXBYTES", read_bytes, DISCARD(limit)},
        {},
    };
    struct discard_config *discard = &parser->config->discard;
    struct phrase ahead = parser->phrase;
    struct match option;
    if (parser->match.variant == 1) {
        discard->path = NULL;
        return true;
    }
    discard->path = "";
    bool has_path = !keyword_find(options, phrase_next(&ahead), &option) ||
                    lexeme_is_symbol(phrase_peek(&ahead), '.');
    if (has_path && !phrase_at_end(&parser->phrase) && !read_word(parser, keyword, &discard->path))
        return false;
    return parse_options(parser, options, discard);
}

KEYWORD_READER(read_end) {
    parser->config->end_at_runtime = phrase_accept_word(&parser->phrase, "RUNTIME");
    if (parser->config->end_at_runtime)
        return true;
    if (!isdigit((unsigned char)phrase_peek(&parser->phrase)->text[0]))
        return phrase_expected(&parser->phrase, "RUNTIME");
    parser_report(parser, SEVERITY_WARNING,
                  "END with a date is not available, and a group will not start with it: "
                  "use END RUNTIME");
    return pass_rest(parser, keyword, field);
}

KEYWORD_READER(read_long_transactions) {
    static const struct keyword options[] = {
        {"CHECKINTERVAL", read_duration, offsetof(struct extract_config, long_transaction_check)},
        {"NOUSETHREADS USELASTREADTIME", NEEDLESS("it tunes capture from Oracle")},
        {},
    };
    struct extract_config *extract = &parser->config->extract;
    return phrase_duration(&parser->phrase, &extract->long_transaction) &&
           parse_options(parser, options, extract);
}

static KEYWORD_READER(pass_cipher) {
    const char *next = phrase_peek(&parser->phrase)->text;
    if (strncasecmp(next, "AES", strlen("AES")) == 0 || strcasecmp(next, "BLOWFISH") == 0)
        phrase_next(&parser->phrase);
    return true;
}

KEYWORD_READER(read_remote_host) {
    static const struct keyword options[] = {
        {"MGRPORT PORT MGR", read_number, offsetof(struct parser, remote_port), 1, UINT16_MAX},
        {"COMPRESS", NEEDLESS("trails are always compressed")},
        {"ENCRYPT", pass_cipher, NEEDLESS("the link is always encrypted")},
        {"KEYNAME", pass_value,
         NEEDLESS("the key is dircrd/link.key, or the Manager's LINK KEYFILE")},
        {"STREAMING NOSTREAMING", NEEDLESS("the link tunes itself")},
        {"COMPRESSTHRESHOLD TCPBUFSIZE TCPFLUSHBYTES TIMEOUT", pass_value,
         NEEDLESS("the link tunes itself")},
        {"PARAMS", pass_rest, NEEDLESS("collectors take no options")},
        {"SOCKSPROXY", pass_rest, UNAVAILABLE("the link connects directly")},
        {},
    };
    parser->remote_port = DEFAULT_PORT;
    parser->remote_host = phrase_word(&parser->phrase, "a host's name or address");
    return parser->remote_host != NULL && parse_options(parser, options, parser);
}

/* The first output also gets the TABLE lines before it, and every output their exclusions. */
static struct output_config *add_output(struct parser *parser, bool remote) {
    struct config *config = parser->config;
    struct output_config *output =
        ARENA_PUSH(&config->arena, config->extract.outputs, config->extract.output_count);
    struct selection *selection = &output->selection;
    if (config->extract.output_count == 1) {
        selection->rules = parser->shared.rules;
        selection->rule_count = parser->shared.rule_count;
    }
    for (size_t i = 0; i < parser->shared.excluded_count; i++) {
        struct table_pattern *pattern =
            ARENA_PUSH(&config->arena, selection->excluded, selection->excluded_count);
        *pattern = parser->shared.excluded[i];
    }
    if (remote) {
        output->remote_host = parser->remote_host;
        output->remote_port = parser->remote_port;
        if (output->remote_host == NULL)
            parser_report(parser, SEVERITY_ERROR, "%s needs a RMTHOST line before it",
                          parser->match.name);
    }
    return output;
}

static KEYWORD_READER(pass_format) {
    if (!phrase_accept_word(&parser->phrase, "RELEASE") &&
        !phrase_accept_word(&parser->phrase, "LEVEL"))
        return phrase_expected(&parser->phrase, "RELEASE");
    return pass_value(parser, keyword, field);
}

static const struct keyword trail_options[] = {
    {"MEGABYTES", read_megabytes, OUTPUT(file_size), 1, 2000},
    {"FORMAT", pass_format, NEEDLESS("trails have Strait's own format")},
    {"OBJECTDEFS NO_OBJECTDEFS", NEEDLESS("trails describe themselves")},
    {"TRAILBYTEORDER", pass_value, NEEDLESS("trails are little-endian on every machine")},
    {"PURGE APPEND", NEEDLESS("a trail is always continued")},
    {"MAXFILES", pass_value, NEEDLESS("a trail has as many files as it needs")},
    {"OUTPUTFORMAT", pass_rest, .standing = STANDING_REFUSED,
     .help = "trails have one format; logdump prints it as JSON"},
    {},
};

#define OUTPUT_LIMIT 64

KEYWORD_READER(read_trail) {
    struct config *config = parser->config;
    bool remote = strncmp(parser->match.name, "RMT", strlen("RMT")) == 0;
    if (parser->scope == IN_REPLICAT)
        return read_word(parser, keyword, &config->replicat.input);
    if (config->extract.output_count == OUTPUT_LIMIT)
        return parser_report(parser, SEVERITY_ERROR, "past the limit of %d trails", OUTPUT_LIMIT);
    struct output_config *output = add_output(parser, remote);
    output->single_run = strstr(parser->match.name, "FILE") != NULL;
    output->trail = phrase_word(&parser->phrase, "a trail, such as ./dirdat/lt");
    return output->trail != NULL && parse_options(parser, trail_options, output);
}

KEYWORD_READER(read_remote_task) {
    static const struct keyword options[] = {
        {"REPLICAT"},
        {"GROUP", read_name, OUTPUT(task_group)},
        {"FORMAT", pass_format, NEEDLESS("trails have Strait's own format")},
        {"PARAMS", pass_rest, NEEDLESS("a task takes no options")},
        {},
    };
    if (parser->config->extract.output_count > 0)
        return parser_report(parser, SEVERITY_ERROR, "RMTTASK cannot follow another output");
    struct output_config *output = add_output(parser, true);
    return parse_options(parser, options, output) &&
           (output->task_group != NULL || phrase_expected(&parser->phrase, "GROUP and its name"));
}

KEYWORD_READER(read_initial_load) {
    static const struct keyword options[] = {
        {"PARALLELISM", read_number, LOAD(parallelism), 1, 64},
        {"BUDGETMB", read_megabytes, LOAD(budget), .least = 1},
        {"RATEMB", read_megabytes, LOAD(rate)},
        {"PGDUMP", read_word, LOAD(dump_program)},
        {},
    };
    parser->config->extract.load.enabled = true;
    return parse_options(parser, options, &parser->config->extract.load);
}

KEYWORD_READER(read_commit_wait) {
    static const struct keyword choices[] = {{"WAIT ON NOWAIT OFF"}, {}};
    if (!parse_keyword(parser, choices, "choice", NULL))
        return false;
    parser->config->replicat.commit_nowait = parser->match.variant >= 2;
    return true;
}

KEYWORD_READER(read_batching) {
    static const struct keyword options[] = {
        {"BATCHMB", read_megabytes, offsetof(struct replicat_config, batch_bytes), 1, 1024},
        {"BATCHERRORMODE NOBATCHERRORMODE TRACE", NEEDLESS("a failed batch is always retried")},
        {"BATCHESPERQUEUE BATCHTRANSOPS BYTESPERQUEUE OPSPERBATCH OPSPERQUEUE", pass_value,
         NEEDLESS("BATCHMB sizes a batch")},
        {},
    };
    parser->config->replicat.row_by_row = parser->match.variant == 1;
    return parse_options(parser, options, &parser->config->replicat);
}

/* The options of TRANLOGOPTIONS and DBOPTIONS that would change which rows arrive, or how. */
const struct keyword capture_options[] = {
    {"EXCLUDETAG FILTERTABLE", read_excluded_tag},
    {"EXCLUDEUSER EXCLUDEUSERID EXCLUDETRANS INCLUDETAG", pass_rest,
     UNAVAILABLE("no change goes in a loop without it; see EXCLUDETAG and IGNOREREPLICATES")},
    {},
};

const struct keyword database_options[] = {
    {"SETTAG", read_tag, .scopes = IN_REPLICAT},
    {"NOSUPPRESSTRIGGERS",
     UNAVAILABLE("use ALTER TABLE ... ENABLE ALWAYS TRIGGER on the target instead")},
    {"EMPTYLOBSTRING", UNAVAILABLE("values are applied as they are")},
    {},
};

KEYWORD_READER(read_tuning) {
    struct phrase *phrase = &parser->phrase;
    struct match match, parameter = parser->match;
    bool known = false;
    if (phrase_at_end(phrase))
        return phrase_expected(phrase, "an option");
    while (!phrase_at_end(phrase)) {
        if (!keyword_find(keyword->options, phrase_peek(phrase), &match))
            phrase_next(phrase);
        else if (!(known = parse_keyword(parser, keyword->options, "option", field)))
            return false;
    }
    if (!known)
        parser_report(parser, SEVERITY_NOTICE, "%s has no effect: it tunes other databases",
                      parameter.name);
    return true;
}

KEYWORD_READER(read_encryption) {
    static const struct keyword options[] = {
        {.names = "AES128 AES192 AES256"},
        {"KEYNAME", pass_rest, NEEDLESS("the key is in dircrd/trail.key")},
        {},
    };
    return read_flag(parser, keyword, field) && parse_options(parser, options, NULL);
}
