/* Prints what a walk meets on standard output, as text or as one JSON object a line. */
#pragma once

#include "control/logdump/walk.h"
#include "dataplane/base/map.h"

enum detail {
    DETAIL_OFF,
    DETAIL_COLUMNS, /* names and lengths */
    DETAIL_DATA,
};

struct display {
    bool json;
    bool header, tokens, file_header;
    enum detail detail;
    size_t value_limit; /* bytes of each value in text; 0 for all */
};

void show_record(const struct display *display, const struct walk *walk);
void show_file_header(const struct display *display, const struct walk *walk);
/* The definitions in force that are not in `shown`, to which they are added. */
void show_definitions(const struct display *display, const struct walk *walk, struct map *shown);
/* On standard error, unless it is JSON. */
void show_damage(const struct display *display, const struct walk *walk);

/* Counts of records. A zeroed struct is empty. */
struct census {
    struct arena arena;
    struct map by_name, by_number;
    struct table_census **tables;
    size_t table_count;
    uint64_t kinds[RECORD_NOTE + 1];
    uint64_t records, transactions, last_transaction, damaged;
};

void census_add(struct census *census, const struct walk *walk);
void census_show(const struct census *census, const struct display *display, const char *name,
                 bool by_table);
void census_free(struct census *census);
