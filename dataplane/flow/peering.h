/* How a group treats changes that have been replicated before. Zero is the default. */
#pragma once

#include <stddef.h>

#define ANY_TAG "+"
#define PEER_LIMIT 8

enum replicates {
    REPLICATES_ONCE, /* forwarded, but never to where they have been or come directly */
    REPLICATES_GET,
    REPLICATES_IGNORE,
};

struct peering {
    enum replicates replicates;
    const char *tag; /* DBOPTIONS SETTAG; NULL if not given */
    const char **excluded_tags;
    size_t excluded_tag_count;

    bool latest_wins; /* LATESTWINS */
    /* PEER place OF count, which shares out the sequences; zeros if not given. */
    int place, count;
    const char *first; /* AFTER: the Extract whose load comes first; or NULL */
};
