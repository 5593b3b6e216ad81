#include "drivers/postgres/ddl/glance.h"

/* A glance reads all of pg_class, so a few tables are not worth one. */
#define MISSES_FOR_GLANCE 16

#define GLANCE_SQL(more)                                                                           \
    "SELECT " HORIZON_SQL                                                                          \
    ", oid FROM (SELECT 0::oid"                                                                    \
    " UNION SELECT oid FROM pg_class WHERE relispartition AND relkind = 'r'" more ") AS known"

struct type_key {
    Oid oid;
    int32_t modifier;
};

void glance_free(struct glance *glance) {
    map_free(&glance->partitions);
    map_free(&glance->types);
    arena_free(&glance->arena);
}

static bool take(struct glance *glance, struct connection *catalog, bool recorded,
                 struct error *error) {
    AUTO_RESULT *rows = connection_query(
        catalog, error,
        recorded ? GLANCE_SQL(" UNION SELECT strait.bounded_tables()") : GLANCE_SQL(""));
    if (rows == NULL)
        return false;
    glance_free(glance);
    *glance = (struct glance){.horizon = horizon_of(rows)};
    for (int row = 0; row < PQntuples(rows); row++) {
        Oid *oid = arena_take(&glance->arena, sizeof *oid);
        *oid = (Oid)result_number(rows, row, "oid");
        map_put(&glance->partitions, oid, sizeof *oid, oid);
    }
    return true;
}

static bool recall_types(const struct glance *glance, struct arena *arena,
                         const struct column_facts *columns, size_t count, struct table *table) {
    struct column *described = arena_zeroed(arena, count, sizeof *described);
    for (size_t i = 0; i < count; i++) {
        struct type_key key = {columns[i].type, columns[i].modifier};
        const struct column *like = map_find(&glance->types, &key, sizeof key);
        if (like == NULL)
            return false;
        described[i] = (struct column){.name = arena_text(arena, columns[i].name),
                                       .native_type = arena_text(arena, like->native_type),
                                       .type = like->type,
                                       .key = columns[i].key};
    }
    table->columns = described;
    table->column_count = count;
    return true;
}

static void learn_types(struct glance *glance, const struct column_facts *columns,
                        const struct table *table) {
    for (size_t i = 0; i < table->column_count; i++) {
        struct type_key key = {columns[i].type, columns[i].modifier};
        if (map_find(&glance->types, &key, sizeof key) != NULL)
            continue;
        struct column *like = arena_take(&glance->arena, sizeof *like);
        *like = (struct column){.native_type =
                                    arena_text(&glance->arena, table->columns[i].native_type),
                                .type = table->columns[i].type};
        map_put(&glance->types, arena_copy(&glance->arena, &key, sizeof key), sizeof key, like);
    }
}

bool glance_complete(struct glance *glance, struct connection *catalog,
                     const struct bounds_place *place, struct arena *arena, Oid oid,
                     const struct column_facts *columns, size_t count, struct table *table,
                     struct error *error) {
    if (!horizon_is_fresh(glance->horizon) && ++glance->misses >= MISSES_FOR_GLANCE &&
        !take(glance, catalog, place->recorded, error))
        return false;
    bool plain = horizon_has_passed(glance->horizon, place->xid) &&
                 map_find(&glance->partitions, &oid, sizeof oid) == NULL;
    if (plain && recall_types(glance, arena, columns, count, table)) {
        table->encoding = connection_encoding(catalog);
        table->root_schema = table->root_name = table->bound = "";
        return true;
    }
    if (!source_table_complete(catalog, arena, oid, columns, count, table, error))
        return false;
    if (plain)
        learn_types(glance, columns, table);
    return bounds_recall(catalog, place, arena, oid, table, error);
}
