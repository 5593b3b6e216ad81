/* The Manager's parameters that have options. */
#include "control/params/grammar.h"

#include "dataplane/base/clock.h"

#include <arpa/inet.h>

#define LINK(field) offsetof(struct link_config, field)
#define HTTP(field) offsetof(struct http_config, field)
#define RESTART(field) offsetof(struct restart_rule, field)
#define PURGE(field) offsetof(struct purge_rule, field)
#define ACCESS(field) offsetof(struct access_rule, field)

const struct keyword link_options[] = {
    {"TCP QUIC", read_variant, LINK(kind)},
    {"KEYFILE", read_word, LINK(key_file)},
    {"LISTEN", read_word, LINK(listen)},
    {"DPDK", read_word, LINK(dpdk_device)},
    {"IP", read_word, LINK(dpdk_address)},
    {"GATEWAY", read_word, LINK(dpdk_gateway)},
    {"VLAN", read_number, LINK(vlan), .least = 1, .most = 4094},
    {"QUEUES", read_number, LINK(queues), .least = 1, .most = 16},
    {"MTU", read_number, LINK(mtu), .least = 1280, .most = 9000},
    {"MAXMBITS", read_number, LINK(megabits), .least = 1, .most = 1000000},
    {},
};

KEYWORD_READER(read_http) {
    static const struct keyword options[] = {
        {"OFF ON", read_flag, HTTP(off)},
        {"ADDRESS", read_word, HTTP(address)},
        {"PORT", read_number, HTTP(port), .least = 1, .most = UINT16_MAX},
        {"CERTFILE", read_word, HTTP(certificate)},
        {"KEYFILE", read_word, HTTP(key)},
        {},
    };
    struct http_config *http = &parser->config->manager.http;
    struct match statement = parser->match;
    http->given = true;
    if (!parse_options(parser, options, http))
        return false;
    parser->match = statement;
    struct in_addr v4;
    struct in6_addr v6;
    bool is_v4 = inet_pton(AF_INET, http->address, &v4) == 1;
    if (!is_v4 && inet_pton(AF_INET6, http->address, &v6) != 1)
        return parser_report(parser, SEVERITY_ERROR,
                             "HTTP's ADDRESS must be numeric, such as 127.0.0.1 or ::1");
    if ((http->certificate == NULL) != (http->key == NULL))
        return parser_report(parser, SEVERITY_ERROR, "HTTP's CERTFILE and KEYFILE go together");
    bool loopback =
        is_v4 ? ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(&v6);
    return loopback || http->certificate != NULL ||
           parser_report(parser, SEVERITY_ERROR,
                         "HTTP on %s needs TLS: add CERTFILE and KEYFILE, or use 127.0.0.1",
                         http->address);
}

/* [ER | EXTRACT | REPLICAT] name */
static bool read_groups(struct parser *parser, struct group_pattern *groups) {
    struct phrase *phrase = &parser->phrase;
    *groups = (struct group_pattern){.extracts = true, .replicats = true};
    if (phrase_accept_word(phrase, "EXTRACT") || phrase_accept_word(phrase, "EXT"))
        groups->replicats = false;
    else if (phrase_accept_word(phrase, "REPLICAT") || phrase_accept_word(phrase, "REP"))
        groups->extracts = false;
    else
        phrase_accept_word(phrase, "ER");
    groups->name = parse_upper(parser, "a group's name, or *");
    return groups->name != NULL;
}

KEYWORD_READER(read_autostart) {
    struct manager_config *manager = &parser->config->manager;
    return read_groups(
        parser, ARENA_PUSH(&parser->config->arena, manager->autostart, manager->autostart_count));
}

KEYWORD_READER(read_autorestart) {
    static const struct keyword options[] = {
        {"RETRIES", read_number, RESTART(retries)},
        {"WAITMINUTES WAITSECONDS", read_time, RESTART(wait)},
        {"RESETMINUTES RESETSECONDS", read_time, RESTART(reset)},
        {},
    };
    struct manager_config *manager = &parser->config->manager;
    struct restart_rule *rule =
        ARENA_PUSH(&parser->config->arena, manager->restarts, manager->restart_count);
    *rule = (struct restart_rule){.retries = 2, .wait = 2 * MINUTE, .reset = 120 * MINUTE};
    return read_groups(parser, &rule->groups) && parse_options(parser, options, rule);
}

KEYWORD_READER(read_purge) {
    static const struct keyword options[] = {
        {"USECHECKPOINTS"},
        {"NOUSECHECKPOINTS", .standing = STANDING_NEEDLESS,
         .help = "a file that a reader still needs is never purged"},
        {"MINKEEPDAYS MINKEEPHOURS MINKEEPMINUTES MINKEEPSECONDS", read_time, PURGE(keep_time)},
        {"MINKEEPFILES", read_number, PURGE(keep_files)},
        {"FREQUENCYHOURS FREQUENCYMINUTES FREQUENCYSECONDS", read_time, PURGE(frequency)},
        {},
    };
    if (parser->scope != IN_MANAGER) {
        parser_report(parser, SEVERITY_NOTICE,
                      "PURGEOLDEXTRACTS has no effect here: put it in the Manager's file");
        return pass_rest(parser, keyword, field);
    }
    struct manager_config *manager = &parser->config->manager;
    struct purge_rule *rule =
        ARENA_PUSH(&parser->config->arena, manager->purges, manager->purge_count);
    rule->trails = phrase_word(&parser->phrase, "a trail, such as ./dirdat/*");
    if (rule->trails == NULL || !parse_options(parser, options, rule))
        return false;
    if (rule->keep_time > 0 || rule->keep_files == 0)
        rule->keep_files = 1;
    return true;
}

KEYWORD_READER(read_access_rule) {
    static const struct keyword options[] = {
        {"PROG", read_word, ACCESS(program)},    {"IPADDR", read_word, ACCESS(address)},
        {"USER", read_word, ACCESS(user)},       {"PRI", read_number, ACCESS(priority), .most = 99},
        {"DENY ALLOW", read_flag, ACCESS(deny)}, {},
    };
    struct manager_config *manager = &parser->config->manager;
    struct access_rule *rule =
        ARENA_PUSH(&parser->config->arena, manager->access, manager->access_count);
    *rule = (struct access_rule){.program = "*", .address = "*", .user = "*"};
    return parse_options(parser, options, rule);
}
