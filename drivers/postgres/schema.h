/* The schema `strait`, which the groups that use one database share.
 *
 * A superuser runs nothing that another role could have made or changed. So the schema is either
 * closed to all others, or Strait connects as no superuser. In the second case only what the
 * administrator's script has installed runs as one, and ddl/guard.sql protects that. */
#pragma once

#include "drivers/driver.h"
#include "drivers/postgres/connection.h"

#define SCHEMA_VERSION 1

extern const char schema_creation[];
/* Makes the table that holds the version, and what every use of the schema needs. To be freed. */
char *schema_format_sql(void);

/* The name of a group's slot and publication, and its key in the schema's tables. */
struct owner_name {
    char text[56];
};

struct owner_name owner_name(const struct endpoint *endpoint);

/* Refuses a superuser's connection if the schema is not closed. Those below do so too. */
bool schema_check_trust(struct connection *connection, struct error *error);
/* Starts a transaction in which no other group changes the schema. */
bool schema_begin(struct connection *connection, struct error *error);
/* Runs `definition`, after making the schema, unless strait.`table` exists. Refuses a schema of
 * a later version. */
bool schema_install(struct connection *connection, const char *table, const char *definition,
                    struct error *error);
bool schema_has(struct connection *connection, const char *table, bool *present,
                struct error *error);
/* In a transaction of its own, drops the schema if nothing but its version is left in it. */
bool schema_drop_if_empty(struct connection *connection, struct error *error);

typedef bool schema_installer(struct connection *connection, struct error *error);
/* Runs `install`, unless it is NULL, and statements that lock a table exclusively. While they queue
 * for the lock, the application queues behind them, so they give up quickly and come again. */
bool schema_run_briefly(struct connection *connection, schema_installer *install,
                        const char *statements, const char *purpose, struct error *error);
