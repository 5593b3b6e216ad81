#include "drivers/postgres/apply/layouts.h"

#include "drivers/postgres/apply/bound.h"
#include "drivers/postgres/peers/watch.h"
#include "drivers/postgres/sql.h"

#define REACH_LIMIT 255

/* One row per column. A hash partition's bound names its parent by OID, which differs.
 * Bounds are not compared under a root that Strait has made: strait.mirrors lists those.
 * Reading a bound or a partition tree leaves locks that a load's index would wait for, so that is
 * done only for the first table. */
static const char describe_sql[] =
    "SELECT w.number, layout.* FROM unnest($1::name[], $2::name[], $3::text[], $4::int[])"
    " AS w (schema, name, bound, number), LATERAL ("
    "SELECT c.relkind = 'p' AS partitioned, a.attname, b.oid <> a.atttypid AS domain,"
    "  format_type(b.oid, -1) AS base_type, format_type(a.atttypid, a.atttypmod) AS full_type,"
    "  a.attgenerated <> '' AS generated, a.attidentity = 'a' AS fixed,"
    "  a.atttypid AS type, b.oid AS base, b.modifier,"
    "  CASE WHEN b.modifier >= 0 THEN (SELECT typname FROM pg_type WHERE oid = b.oid AND oid = ANY ("
    "    '{numeric,time,timetz,timestamp,timestamptz,interval,varchar}'::regtype[])) END AS fitter,"
    "  b.oid = ANY ('{int2,int4,int8,numeric,text,varchar,uuid,date,timestamp,timestamptz}'"
    "               ::regtype[]) AS comparable,"
    "  CASE WHEN b.oid >= 16384 THEN (SELECT o.oprnamespace::regnamespace::text"
    "    FROM pg_amop m JOIN pg_operator o ON o.oid = m.amopopr"
    "    WHERE m.amoplefttype = b.oid AND m.amoprighttype = b.oid AND o.oprname = '='"
    "      AND o.oprleft = b.oid LIMIT 1) END AS equality,"
    "  a.attnum = ANY (f.leaders) AS leads_index, a.attnotnull,"
    "  CASE WHEN a.atthasdef OR a.attidentity <> '' THEN (SELECT min(s.seqrelid) FROM pg_sequence s"
    "    WHERE s.seqrelid = ANY (ARRAY(SELECT objid FROM pg_depend WHERE refclassid = c.tableoid"
    "        AND refobjid = c.oid AND refobjsubid = a.attnum AND deptype = 'i' AND classid = c.tableoid"
    "      UNION ALL SELECT refobjid FROM pg_attrdef e JOIN pg_depend ON (classid, objid) = (e.tableoid, e.oid)"
    "        WHERE (adrelid, adnum) = (c.oid, a.attnum) AND refclassid = c.tableoid"
    "          AND starts_with(pg_get_expr(adbin, adrelid), 'nextval(')))"
    "      AND has_sequence_privilege(s.seqrelid, 'UPDATE') AND has_sequence_privilege(s.seqrelid, 'SELECT, USAGE')) END AS sequence,"
    "  a.attnum = ANY (f.key) AS in_key,"
    "  cardinality(f.key) AS key_count, f.ties, f.triggers, f.origin_triggers, f.same_bound, f.exposed"
    " FROM pg_namespace n JOIN pg_class c ON c.relnamespace = n.oid"
    " CROSS JOIN LATERAL (SELECT"
    "  (SELECT (i.indkey::int2[])[:i.indnkeyatts - 1] FROM pg_index i"
    "    WHERE i.indrelid = c.oid AND i.indisunique AND i.indimmediate AND i.indisvalid"
    "      AND i.indpred IS NULL AND i.indexprs IS NULL"
    "      AND NOT EXISTS (SELECT FROM pg_attribute k WHERE k.attrelid = c.oid"
    "                         AND k.attnum = ANY (i.indkey) AND NOT k.attnotnull)"
    "    ORDER BY i.indisprimary DESC, i.indkey::int2[] LIMIT 1) AS key,"
    "  (SELECT count(*) FROM pg_index WHERE indrelid = c.oid AND (indisunique OR indisexclusion)) AS ties,"
    "  ARRAY(SELECT indkey[0] FROM pg_index WHERE indrelid = c.oid AND indisvalid AND indpred IS NULL) AS leaders,"
    "  current_setting('is_superuser') = 'on' AND NOT (SELECT rolsuper FROM pg_roles WHERE oid = c.relowner) AS exposed,"
    "  coalesce(bool_or(g.tgenabled IN ('A', 'R')), false) AS triggers,"
    "  coalesce(bool_or(g.tgenabled = 'O'), false) AS origin_triggers,"
    "  NOT c.relispartition OR w.bound = '' OR pg_partition_root(c.oid) IN (TABLE strait.mirrors) OR"
    "    regexp_replace(pg_get_partition_constraintdef(c.oid), '''\\d+''::oid', '', 'g')"
    "    = regexp_replace(w.bound, '^" BOUND_IN_DOUBT
    "|''\\d+''::oid', '', 'g') AS same_bound"
    "  FROM pg_trigger g WHERE " NOT_STAMP_TRIGGER
    " AND g.tgrelid = ANY (CASE c.relkind WHEN 'p'"
    "    THEN ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)) ELSE ARRAY[c.oid] END)) f"
    " LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped"
    " LEFT JOIN LATERAL (WITH RECURSIVE chain AS ("
    "    SELECT oid, typbasetype, typtypmod FROM pg_type WHERE oid = a.atttypid"
    "    UNION ALL SELECT t.oid, t.typbasetype, greatest(t.typtypmod, chain.typtypmod)"
    "      FROM chain JOIN pg_type t ON t.oid = chain.typbasetype"
    "  ) SELECT * FROM chain WHERE typbasetype = 0 AND a.atttypid >= 10000 OFFSET 0) d ON true"
    " CROSS JOIN LATERAL (SELECT coalesce(d.oid, a.atttypid), greatest(d.typtypmod, a.atttypmod)) b (oid, modifier)"
    " WHERE n.nspname = w.schema AND c.relname = w.name AND c.relkind IN ('r', 'p')"
    "   AND (w.number = ($4::int[])[1] OR c.relkind = 'r' AND (NOT c.relispartition"
    "        OR pg_partition_root(c.oid) IN (TABLE strait.mirrors))) OFFSET 0) layout";

static PGresult *ask(const struct layouts *layouts, struct connection *connection,
                     const struct catalog *catalog, const struct table *table,
                     struct error *error) {
    AUTO_BUFFER schemas = {};
    AUTO_BUFFER names = {};
    AUTO_BUFFER bounds = {};
    AUTO_BUFFER numbers = {};
    for (size_t i = 0; i <= layouts->reach; i++) {
        const struct table *other = i == 0 ? table : catalog_table(catalog, table->number + i);
        /* Bytes of unknown meaning might fail the query. */
        if (i > 0 && (other == NULL || strcmp(other->encoding, "UTF8") != 0))
            break;
        sql_put_element(&schemas, other->schema);
        sql_put_element(&names, other->name);
        sql_put_element(&bounds, other->bound);
        sql_put_element(&numbers, number_text(other->number).text);
    }
    return connection_query_often(connection, error, describe_sql, buffer_text(&schemas),
                                  buffer_text(&names), buffer_text(&bounds), buffer_text(&numbers));
}

static PGresult **place_of(struct layouts *layouts, size_t number) {
    while (layouts->count <= number)
        ARRAY_PUSH(layouts->ahead, layouts->count) = NULL;
    return &layouts->ahead[number];
}

static void share_out(struct layouts *layouts, const PGresult *rows) {
    for (int row = 0, last = -1; row < PQntuples(rows); row++) {
        int number = (int)result_number(rows, row, "number");
        PGresult **own = place_of(layouts, (size_t)number);
        if (number != last) {
            PQclear(*own);
            *own = PQcopyResult(rows, PG_COPYRES_ATTRS);
        }
        last = number;
        for (int field = 0, at = PQntuples(*own); field < PQnfields(rows); field++)
            PQsetvalue(*own, at, field, PQgetvalue(rows, row, field),
                       PQgetlength(rows, row, field));
    }
}

PGresult *layouts_take(struct layouts *layouts, struct connection *connection,
                       const struct catalog *catalog, const struct table *table,
                       struct error *error) {
    if (*place_of(layouts, table->number) == NULL) {
        AUTO_RESULT *rows = ask(layouts, connection, catalog, table, error);
        if (rows == NULL)
            return NULL;
        /* It grows slowly, since each DDL statement makes all answers void. */
        layouts->reach = MIN(2 * layouts->reach + 1, REACH_LIMIT);
        share_out(layouts, rows);
    }
    PGresult *taken = layouts->ahead[table->number];
    layouts->ahead[table->number] = NULL;
    return taken != NULL ? taken : PQmakeEmptyPGresult(NULL, PGRES_TUPLES_OK);
}

void layouts_forget(struct layouts *layouts) {
    for (size_t i = 0; i < layouts->count; i++)
        PQclear(layouts->ahead[i]);
    free(layouts->ahead);
    *layouts = (struct layouts){};
}
