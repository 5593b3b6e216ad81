#include "drivers/postgres/ddl/bounds.h"

#include "drivers/postgres/apply/bound.h"
#include "drivers/postgres/lsn.h"

/* Since the change, the partition or an ancestor has been attached, or a default among them has
 * got a sibling. */
static const char doubt_sql[] =
    "SELECT FROM pg_partition_ancestors($1::oid) AS own, pg_inherits i"
    " WHERE (inhrelid = own OR inhparent IN (SELECT partrelid FROM pg_partitioned_table WHERE partdefid = own))"
    "   AND age(i.xmin) BETWEEN 0 AND age($2::text::xid) LIMIT 1";

static bool doubt(struct connection *catalog, const struct bounds_place *place, struct arena *arena,
                  Oid oid, struct table *table, struct error *error) {
    if (table->root_name[0] == '\0')
        return true;
    AUTO_RESULT *moved = connection_query(catalog, error, doubt_sql, number_text(oid).text,
                                          number_text(place->xid).text);
    if (PQntuples(moved) > 0)
        table->bound = arena_printf(arena, BOUND_IN_DOUBT "%s", table->bound);
    return moved != NULL;
}

bool bounds_recall(struct connection *catalog, const struct bounds_place *place,
                   struct arena *arena, Oid oid, struct table *table, struct error *error) {
    if (!place->recorded)
        return doubt(catalog, place, arena, oid, table, error);
    AUTO_RESULT *former = connection_query_often(
        catalog, error,
        "SELECT * FROM strait.former_bound($1::oid, $2::pg_lsn, $3::text::xid, $4::bigint)",
        number_text(oid).text, lsn_format(place->after).text, number_text(place->xid).text,
        number_text(place->reached).text);
    if (PQntuples(former) > 0) {
        table->root_schema = arena_text(arena, result_text(former, 0, "root_schema"));
        table->root_name = arena_text(arena, result_text(former, 0, "root_name"));
        table->bound = arena_text(arena, result_text(former, 0, "bound"));
    }
    return former != NULL;
}
