/* `replicate`, `send` and `receive`: each turns its command line into a blueprint, and runs the
 * Manager on the home that results. */
#include "control/cli/blueprint.h"
#include "control/cli/preflight.h"
#include "control/http/services.h"
#include "control/manager/manager.h"
#include "control/params/words.h"
#include "dataplane/base/keys.h"

#include <stdio.h>
#include <unistd.h>

#define USUAL_PORT 7809
#define KEEP_DROPPED                                                                               \
    "DDL EXCLUDE OPTYPE DROP OBJTYPE 'TABLE', EXCLUDE OPTYPE DROP OBJTYPE 'SCHEMA'\nIGNORETRUNCATES\n"
#define AUTO_BLUEPRINT CLEANUP(blueprint_free) struct blueprint
#define AUTO_ARENA CLEANUP(arena_free) struct arena

static bool put_patterns(const struct arguments *arguments, const char *option, const char *keyword,
                         const char *ending, struct buffer *out, struct error *error) {
    AUTO_ARENA arena = {};
    const char *text;
    for (size_t i = 0; (text = arguments_value_at(arguments, option, i)) != NULL; i++) {
        struct table_pattern pattern;
        if (!quote_is_possible(text))
            return error_set(error, ERROR_USAGE, "--%s cannot hold a line break; use ?", option);
        if (!pattern_parse(&arena, text, &pattern, error))
            return error_wrap(error, "--%s", option);
        buffer_printf(out, "%s ", keyword);
        quote_pattern(out, &pattern);
        buffer_put_text(out, ending);
    }
    return true;
}

static bool plan_tables(const struct arguments *arguments, struct buffer *out,
                        struct error *error) {
    if (!put_patterns(arguments, "exclude", "TABLEEXCLUDE", "\n", out, error))
        return false;
    if (out->size > 0 && !arguments_has(arguments, "table"))
        buffer_put_text(out, "TABLE *.*;\n");
    return put_patterns(arguments, "table", "TABLE", ";\n", out, error);
}

struct address {
    char host[256];
    long port;
};

/* HOST:PORT, or [IPv6]:PORT. */
static bool parse_address(const struct arguments *arguments, const char *option,
                          struct address *address, struct error *error) {
    const char *text = arguments_value(arguments, option);
    const char *colon = strrchr(text, ':');
    size_t length = colon != NULL ? (size_t)(colon - text) : 0;
    size_t brackets = length > 2 && text[0] == '[' && text[length - 1] == ']';
    char *end = NULL;
    address->port = colon != NULL ? strtol(colon + 1, &end, 10) : 0;
    text_format(address->host, sizeof address->host, "%.*s", (int)(length - 2 * brackets),
                text + brackets);
    if (length == 0 || length >= sizeof address->host || address->port < 1 ||
        address->port > UINT16_MAX || *end != '\0' ||
        strpbrk(address->host, brackets ? " \t\r\n[]" : " \t\r\n[]:") != NULL)
        return error_set(error, ERROR_USAGE,
                         "--%s takes ADDR:PORT, such as 192.0.2.7:7809 or [::1]:7809, not \"%s\"",
                         option, text);
    return true;
}

static bool put_setting(struct buffer *out, const char *keyword, const char *value,
                        struct error *error) {
    if (value == NULL)
        return true;
    if (*value == '\0' || !quote_is_possible(value))
        return error_set(error, ERROR_USAGE, "the value for %s is empty or has a line break",
                         keyword);
    buffer_printf(out, ", %s ", keyword);
    quote_text(out, value);
    return true;
}

static bool check_link_options(const struct arguments *arguments, struct error *error) {
    const char *link = arguments_value(arguments, "link");
    bool dpdk = arguments_has(arguments, "dpdk");
    if (link != NULL && strcasecmp(link, "tcp") != 0 && strcasecmp(link, "quic") != 0)
        return error_set(error, ERROR_USAGE, "--link takes tcp or quic, not \"%s\"", link);
    if (dpdk && link != NULL && strcasecmp(link, "tcp") == 0)
        return error_set(error, ERROR_USAGE, "a DPDK port carries QUIC: leave out --link tcp");
    if (dpdk && !arguments_has(arguments, "ip"))
        return error_set(error, ERROR_USAGE, "--dpdk needs --ip ADDR/PREFIX");
    if (!dpdk && (arguments_has(arguments, "ip") || arguments_has(arguments, "gateway")))
        return error_set(error, ERROR_USAGE, "--ip and --gateway go with --dpdk");
    return true;
}

/* `listen` is NULL on the sending side. */
static bool plan_link(const struct arguments *arguments, const struct address *listen,
                      struct buffer *out, struct error *error) {
    if (!check_link_options(arguments, error))
        return false;
    const char *key = arguments_value(arguments, "key");
    const char *link = arguments_value(arguments, "link");
    const char *device = arguments_value(arguments, "dpdk");
    AUTO_FREE char *here = get_current_dir_name();
    AUTO_FREE char *key_path =
        key[0] == '/' || here == NULL ? memory_text(key) : memory_printf("%s/%s", here, key);
    struct keys *keys = keys_open(key, error);
    if (keys == NULL)
        return false;
    keys_close(keys);
    bool quic = device != NULL || (link != NULL && strcasecmp(link, "quic") == 0);
    buffer_printf(out, "PORT %ld\nLINK %s", listen != NULL ? listen->port : USUAL_PORT,
                  quic ? "QUIC" : "TCP");
    bool written = put_setting(out, "KEYFILE", key_path, error) &&
                   put_setting(out, "LISTEN", listen != NULL ? listen->host : NULL, error) &&
                   put_setting(out, "DPDK", device, error) &&
                   put_setting(out, "IP", arguments_value(arguments, "ip"), error) &&
                   put_setting(out, "GATEWAY", arguments_value(arguments, "gateway"), error);
    buffer_put_byte(out, '\n');
    return written;
}

static void warn_of_disk(const struct home *home) {
    CLEANUP(findings_free) struct findings findings = {};
    preflight_disk(home_folder(home), &findings);
    findings_log(&findings, EVENT_DISK);
}

static bool run_blueprint(const struct arguments *arguments, struct blueprint *blueprint,
                          struct error *error) {
    if (blueprint->target != NULL)
        buffer_put_text(&blueprint->applying,
                        arguments_has(arguments, "keep-dropped") ? KEEP_DROPPED : "DDL\n");
    AUTO_HOME *home = home_open(arguments->home, true, error);
    struct manager *manager = home != NULL ? manager_open(home, error) : NULL;
    if (manager == NULL)
        return false;
    AUTO_FREE char *trail = blueprint_trail(blueprint, home);
    struct manager_options options = {
        .services = &operator_services, .console = true, .owns_groups = true, .first_trail = trail};
    warn_of_disk(home);
    bool stopped = blueprint_apply(blueprint, home, error) && manager_run(manager, &options, error);
    manager_close(manager, stopped ? NULL : error);
    if (stopped && blueprint->source != NULL)
        printf(
            "The source holds WAL for this instance until it resumes or is removed.\n"
            "Run this command again to resume, or remove it: strait remove --home %s\n",
            home_folder(home));
    return stopped;
}

static bool plan_databases(const struct arguments *arguments, struct arena *arena,
                           struct blueprint *blueprint, struct error *error) {
    size_t count = arguments->operand_count;
    bool both_ways = arguments_has(arguments, "both-ways");
    if (count > 2 && !both_ways)
        return error_set(error, ERROR_USAGE,
                         "too many operands: only --both-ways takes more than two databases");
    if (both_ways && arguments_has(arguments, "keep-dropped"))
        return error_set(error, ERROR_USAGE,
                         "--keep-dropped would make peers differ: leave it out with --both-ways");
    for (size_t i = 0; i < count; i++)
        if (!preflight_connection(arena, arguments->operands[i], i == 0 ? "source" : "target",
                                  &blueprint->peers[i], error))
            return false;
    blueprint->source = blueprint->peers[0];
    blueprint->target = blueprint->peers[1];
    if (both_ways) {
        blueprint->peer_count = count;
        blueprint->role = arena_printf(arena, "replicate --both-ways, with %zu databases", count);
    }
    return true;
}

static bool run_replicate(const struct arguments *arguments, struct error *error) {
    AUTO_ARENA arena = {};
    AUTO_BLUEPRINT blueprint = {.role = "replicate"};
    buffer_printf(&blueprint.link, "PORT %d\n", USUAL_PORT);
    return plan_tables(arguments, &blueprint.tables, error) &&
           plan_databases(arguments, &arena, &blueprint, error) &&
           run_blueprint(arguments, &blueprint, error);
}

static bool run_send(const struct arguments *arguments, struct error *error) {
    AUTO_ARENA arena = {};
    AUTO_BLUEPRINT blueprint = {.role = "send"};
    struct address to;
    if (!parse_address(arguments, "to", &to, error))
        return false;
    buffer_put_text(&blueprint.remote_host, "RMTHOST ");
    quote_text(&blueprint.remote_host, to.host);
    buffer_printf(&blueprint.remote_host, ", MGRPORT %ld\n", to.port);
    return plan_tables(arguments, &blueprint.tables, error) &&
           plan_link(arguments, NULL, &blueprint.link, error) &&
           preflight_connection(&arena, arguments->operands[0], "source", &blueprint.source,
                                error) &&
           run_blueprint(arguments, &blueprint, error);
}

static bool run_receive(const struct arguments *arguments, struct error *error) {
    AUTO_ARENA arena = {};
    AUTO_BLUEPRINT blueprint = {.role = "receive"};
    struct address listen;
    return parse_address(arguments, "listen", &listen, error) &&
           plan_link(arguments, &listen, &blueprint.link, error) &&
           preflight_connection(&arena, arguments->operands[0], "target", &blueprint.target,
                                error) &&
           run_blueprint(arguments, &blueprint, error);
}

/* clang-format off */
#define KEEP_OPTION                                                                                \
    {"keep-dropped", .help = "Do not follow TRUNCATE, DROP TABLE or DROP SCHEMA"}

#define LINK_OPTIONS                                                                               \
    {"key", "FILE", "The link key from \"strait keygen\", the same on both hosts",                 \
     .required = true},                                                                            \
    {"link", "tcp|quic", .help = "TLS over TCP (the default), or QUIC on kernel UDP"},             \
    {"dpdk", "DEVICE", .help = "QUIC on a DPDK port: a PCI address or a vdev string"},             \
    {"ip", "ADDR/PREFIX", .help = "The DPDK port's own address"},                                  \
    {"gateway", "ADDR", .help = "The DPDK port's router"}
/* clang-format on */

const struct verb verb_replicate = {
    .name = "replicate",
    .operands = "SOURCE TARGET",
    .least_operands = 2,
    .most_operands = PEER_LIMIT,
    .summary = "Copy a database, then stream its changes",
    .description =
        "Checks both sides, creates what the target lacks, loads, then streams until SIGINT or\n"
        "SIGTERM. Run again, it resumes. A target table that holds rows is refused, untouched.\n"
        "SOURCE and TARGET are libpq URIs or connection strings.\n"
        "With --both-ways, more databases may follow, and all take writes once \"strait wait\"\n"
        "has returned. The latest change to a row wins; strait.conflicts lists the conflicts.",
    .options =
        (const struct verb_option[]){
            TABLE_OPTIONS,
            KEEP_OPTION,
            {"both-ways", .help = "Also stream the target's changes to the source"},
            {},
        },
    .run = run_replicate,
};

const struct verb verb_send = {
    .name = "send",
    .operands = "SOURCE",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Run the source host's half of replicate",
    .description =
        "Captures SOURCE, a libpq URI or connection string, and sends it to \"strait\n"
        "receive\" over an encrypted link. Capture goes on while the link is down.",
    .options =
        (const struct verb_option[]){
            {"to", "ADDR:PORT", "Where \"strait receive\" listens", .required = true},
            LINK_OPTIONS,
            TABLE_OPTIONS,
            {},
        },
    .run = run_send,
};

const struct verb verb_receive = {
    .name = "receive",
    .operands = "TARGET",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Run the target host's half of replicate",
    .description =
        "Applies what \"strait send\" sends to TARGET, a libpq URI or connection string.",
    .options =
        (const struct verb_option[]){
            {"listen", "ADDR:PORT", "Where to accept the sender", .required = true},
            KEEP_OPTION,
            LINK_OPTIONS,
            {},
        },
    .run = run_receive,
};
