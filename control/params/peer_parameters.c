/* The parameters that keep changes from going in a loop. */
#include "control/params/grammar.h"

#define TAG_LIMIT 32

KEYWORD_READER(read_replicates) {
    bool ignore = parser->match.variant == 1;
    if (ignore && parser->scope == IN_REPLICAT)
        return parser_report(parser, SEVERITY_ERROR, "IGNOREREPLICATES belongs in the Extract");
    parser->config->peering.replicates = ignore ? REPLICATES_IGNORE : REPLICATES_GET;
    return true;
}

static const char *parse_tag(struct parser *parser) {
    const char *tag = parse_upper(parser, "a tag");
    if (tag == NULL || (strlen(tag) <= TAG_LIMIT && tag[strspn(tag, "0123456789ABCDEF")] == '\0'))
        return tag;
    parser_report(parser, SEVERITY_ERROR, "a tag is up to %d hexadecimal digits", TAG_LIMIT);
    return NULL;
}

KEYWORD_READER(read_tag) {
    return (parser->config->peering.tag = parse_tag(parser)) != NULL;
}

/* FILTERTABLE names the table that every Replicat writes to, and so means all of them. */
KEYWORD_READER(read_excluded_tag) {
    struct phrase *phrase = &parser->phrase;
    struct peering *peering = &parser->config->peering;
    const char **tag =
        ARENA_PUSH(phrase->arena, peering->excluded_tags, peering->excluded_tag_count);
    struct table_pattern table;
    *tag = ANY_TAG;
    if (parser->match.variant == 1)
        return phrase_pattern(phrase, &table);
    if (strcmp(phrase_peek(phrase)->text, ANY_TAG) == 0)
        return phrase_next(phrase) != NULL;
    return (*tag = parse_tag(parser)) != NULL;
}

static KEYWORD_READER(read_first) {
    return (*(const char **)field = parse_upper(parser, "an Extract's name")) != NULL;
}

KEYWORD_READER(read_latest_wins) {
    static const struct keyword options[] = {
        {"PEER", read_number, offsetof(struct peering, place), 1, PEER_LIMIT, .scopes = IN_EXTRACT},
        {"OF", read_number, offsetof(struct peering, count), 2, PEER_LIMIT, .scopes = IN_EXTRACT},
        {"AFTER", read_first, offsetof(struct peering, first), .scopes = IN_EXTRACT},
        {},
    };
    struct peering *peering = &parser->config->peering;
    peering->latest_wins = true;
    if (!parse_options(parser, options, peering))
        return false;
    return (peering->place <= peering->count && (peering->place > 0 || peering->count == 0)) ||
           parser_report(parser, SEVERITY_ERROR, "write PEER i OF n, with i from 1 to n");
}
