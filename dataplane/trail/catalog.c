#include "dataplane/trail/catalog.h"

#include "dataplane/base/map.h"

struct catalog {
    struct arena arena;
    struct map tables; /* by their encoding */
    const struct table **numbered;
    size_t count;
};

struct catalog *catalog_new(void) {
    return memory_zeroed(1, sizeof(struct catalog));
}

void catalog_free(struct catalog *catalog) {
    if (catalog == NULL)
        return;
    map_free(&catalog->tables);
    arena_free(&catalog->arena);
    free(catalog->numbered);
    free(catalog);
}

static void put_optional(struct buffer *out, const char *text) {
    buffer_put_string(out, text != NULL ? text : "");
}

void table_encode(struct buffer *out, const struct table *table) {
    buffer_put_string(out, table->schema);
    buffer_put_string(out, table->name);
    put_optional(out, table->root_schema);
    put_optional(out, table->root_name);
    put_optional(out, table->bound);
    put_optional(out, table->encoding);
    buffer_put_byte(out, table->full_before);
    buffer_put_varint(out, table->column_count);
    for (size_t i = 0; i < table->column_count; i++) {
        buffer_put_string(out, table->columns[i].name);
        put_optional(out, table->columns[i].native_type);
        buffer_put_byte(out, (uint8_t)table->columns[i].type);
        buffer_put_byte(out, table->columns[i].key);
    }
}

bool table_equal(const struct table *a, const struct table *b) {
    AUTO_BUFFER left = {};
    AUTO_BUFFER right = {};
    table_encode(&left, a);
    table_encode(&right, b);
    return left.size == right.size && memcmp(left.data, right.data, left.size) == 0;
}

/* The strings point into the scanned bytes. Without an arena, the columns are only checked. */
static bool parse(struct scan *scan, struct table *table, struct arena *arena) {
    table->schema = scan_string(scan);
    table->name = scan_string(scan);
    table->root_schema = scan_string(scan);
    table->root_name = scan_string(scan);
    table->bound = scan_string(scan);
    table->encoding = scan_string(scan);
    table->full_before = scan_byte(scan) != 0;
    table->column_count = scan_varint(scan);
    if (table->column_count > TABLE_COLUMN_LIMIT)
        return false;
    struct column *columns =
        arena != NULL ? arena_zeroed(arena, table->column_count, sizeof *columns) : NULL;
    for (size_t i = 0; i < table->column_count; i++) {
        struct column column;
        column.name = scan_string(scan);
        column.native_type = scan_string(scan);
        uint8_t type = scan_byte(scan);
        column.type = type <= COLUMN_UUID ? type : COLUMN_OTHER;
        column.key = scan_byte(scan) != 0;
        if (columns != NULL)
            columns[i] = column;
    }
    table->columns = columns;
    return !scan->failed;
}

const struct table *catalog_decode(struct catalog *catalog, struct scan *scan) {
    const uint8_t *start = scan->at;
    if (!parse(scan, &(struct table){}, NULL))
        return NULL;
    size_t size = (size_t)(scan->at - start);
    struct map_slot *slot = map_claim(&catalog->tables, start, size);
    if (slot->value == NULL) {
        slot->key = arena_copy(&catalog->arena, start, size);
        struct scan copy = scan_over(slot->key, size);
        struct table *table = arena_zeroed(&catalog->arena, 1, sizeof *table);
        parse(&copy, table, &catalog->arena);
        table->number = (uint32_t)catalog->count;
        ARRAY_PUSH(catalog->numbered, catalog->count) = table;
        slot->value = table;
    }
    return slot->value;
}

const struct table *catalog_table(const struct catalog *catalog, size_t number) {
    return number < catalog->count ? catalog->numbered[number] : NULL;
}

const struct table *catalog_add(struct catalog *catalog, const struct table *table) {
    AUTO_BUFFER encoded = {};
    table_encode(&encoded, table);
    struct scan scan = scan_over(encoded.data, encoded.size);
    return catalog_decode(catalog, &scan);
}
