#include "drivers/postgres/apply/bound.h"

#include "drivers/postgres/sql.h"

/* A hash bound reads satisfies_hash_partition('OID'::oid, modulus, remainder, key...), where the
 * source's OID serves only to find the key's hash functions. A temporary table that is partitioned
 * by the same key stands in for it. */
static const char hash_sql[] =
    "DECLARE bound text = %L; found text[]; stand_in text; number int = 0; BEGIN"
    "  FOR found IN SELECT regexp_matches(bound,"
    "      'satisfies_hash_partition\\((''\\d+''::oid), \\d+, \\d+, ([^()]*)\\)', 'g') LOOP"
    "    number = number + 1; stand_in = 'pg_temp.strait_hash_' || number;"
    "    EXECUTE 'DROP TABLE IF EXISTS ' || stand_in;"
    "    EXECUTE 'CREATE TABLE ' || stand_in || ' (LIKE ' || %L || ') PARTITION BY HASH (' ||"
    "            found[2] || ')';"
    "    bound = replace(bound, found[1], stand_in::regclass::oid::text || '::oid');"
    "  END LOOP;"
    "  EXECUTE %L || ' WHERE ' || bound;"
    " END";

char *bound_restrict_sql(const char *sql, const struct table *partition) {
    AUTO_FREE char *root = sql_make("%T", partition->root_schema, partition->root_name);
    if (strncmp(partition->bound, BOUND_IN_DOUBT, strlen(BOUND_IN_DOUBT)) == 0) {
        AUTO_FREE char *message = memory_printf(
            "its bounds on the source have moved since, and the target has another layout, so only "
            "`strait reload %s.%s` can tell which rows are gone",
            partition->root_schema, partition->root_name);
        return sql_make("RAISE USING MESSAGE = %L", message);
    }
    return sql_make(hash_sql, partition->bound, root, sql);
}
