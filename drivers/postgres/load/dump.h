/* The source's schema, from pg_dump. Its custom format gives each object's SQL and dependencies
 * apart, with none of the psql commands and settings of a script. */
#pragma once

#include "dataplane/base/arena.h"
#include "drivers/postgres/connection.h"

enum dump_section {
    SECTION_NONE = 1, /* goes with the object that it describes */
    SECTION_BEFORE,
    SECTION_DATA,
    SECTION_AFTER,
};

/* Strings are never NULL. */
struct dump_entry {
    int id;
    Oid oid;
    enum dump_section section;
    const char *kind, *schema, *name, *owner;
    const char *create, *drop;
    int *dependencies; /* ids, some of them of objects that were not dumped */
    size_t dependency_count;
};

/* In the order in which they can be created. A zeroed struct is empty. */
struct dump {
    struct arena arena;
    struct dump_entry *entries;
    size_t count;
};

/* Fails unless the program runs and is as new as the server. */
bool dump_check_program(struct connection *connection, const char *program, struct error *error);
/* Dumps the connection's database, less Strait's objects and the tables that it may not read. */
bool dump_take(struct connection *connection, const char *program, const char *snapshot,
               struct dump *dump, struct error *error);
/* Reads an archive's table of contents. */
bool dump_parse(struct scan scan, struct dump *dump, struct error *error);
void dump_free(struct dump *dump);
