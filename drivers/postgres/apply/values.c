#include "drivers/postgres/apply/values.h"

#include "dataplane/flow/rows.h"

static const struct binary_type *type_of(struct parameter parameter) {
    return parameter.type != NULL ? parameter.type : binary_text();
}

/* Rows are read whole, twice, since going through them for each column would miss the cache. */
bool values_make_arrays(struct arena *arena, const struct parameter *parameters, size_t width,
                        const struct net_change *changes, size_t count, const char **arrays,
                        int *sizes) {
    AUTO_FREE struct array {
        const struct binary_type *type;
        size_t size;
        uint8_t *at;
    } *made = memory_zeroed(width, sizeof *made);
    for (size_t row = 0; row < count; row++) {
        net_changes_prefetch(changes, count, row);
        for (size_t i = 0; i < width; i++)
            made[i].size += value_for(parameters[i], &changes[row]).size;
    }
    for (size_t i = 0; i < width; i++) {
        const struct binary_type *type = made[i].type = type_of(parameters[i]);
        /* Dimensions, flags, type, size and first index. */
        uint32_t header[] = {1, 0, type->oid, (uint32_t)count, 1};
        made[i].at =
            arena_take(arena, sizeof header + made[i].size + count * binary_overhead(type));
        arrays[i] = (const char *)made[i].at;
        for (size_t word = 0; word < COUNT_OF(header); word++)
            made[i].at = binary_put_number(made[i].at, header[word], sizeof *header);
    }
    for (size_t row = 0; row < count; row++) {
        struct net_change change = changes[row];
        net_changes_prefetch(changes, count, row);
        for (size_t i = 0; i < width; i++) {
            made[i].at = binary_put(made[i].at, made[i].type, value_for(parameters[i], &change));
            if (made[i].at == NULL)
                return false;
        }
    }
    for (size_t i = 0; i < width; i++)
        sizes[i] = (int)((const char *)made[i].at - arrays[i]);
    return true;
}

void values_put_lines(struct buffer *out, const struct statement *statement,
                      const struct net_change *changes, size_t count) {
    size_t width = statement->parameter_count;
    /* Parameters are in the order of their columns. */
    bool gaps = width > 0 && statement->parameters[width - 1].column >= width;
    AUTO_FREE struct value *picked = memory_zeroed(width, sizeof *picked);
    for (size_t row = 0; row < count; row++) {
        for (size_t i = 0; gaps && i < width; i++)
            picked[i] = value_for(statement->parameters[i], &changes[row]);
        rows_write(out, gaps ? picked : changes[row].after, width);
    }
}

static void open_tuples(struct buffer *out) {
    buffer_append(out, COPY_SIGNATURE, sizeof COPY_SIGNATURE);
    buffer_put_big(out, 0, COPY_HEADER_SIZE - sizeof COPY_SIGNATURE);
}

static bool put_tuple(struct buffer *out, const struct parameter *parameters, size_t width,
                      const struct value *row) {
    size_t room = 2;
    for (size_t i = 0; i < width; i++)
        room += row[parameters[i].column].size + binary_overhead(parameters[i].type);
    uint8_t *at = binary_put_number(buffer_reserve(out, room), width, 2);
    for (size_t i = 0; i < width; i++)
        if ((at = binary_put(at, parameters[i].type, row[parameters[i].column])) == NULL)
            return false;
    out->size = (size_t)(at - out->data);
    return true;
}

static bool close_tuples(struct buffer *out) {
    buffer_put_big(out, UINT16_MAX, 2);
    return true;
}

bool values_put_tuples(struct buffer *out, const struct statement *statement,
                       const struct net_change *changes, size_t count) {
    open_tuples(out);
    for (size_t row = 0; row < count; row++)
        if (!put_tuple(out, statement->parameters, statement->parameter_count, changes[row].after))
            return false;
    return close_tuples(out);
}

bool values_convert_lines(struct buffer *out, const struct parameter *parameters, size_t width,
                          struct scan lines) {
    CLEANUP(arena_free) struct arena arena = {};
    struct value *row = arena_zeroed(&arena, width, sizeof *row);
    open_tuples(out);
    while (scan_left(&lines) > 0)
        if (!rows_read(&lines, &arena, row, width) || !put_tuple(out, parameters, width, row))
            return false;
    return close_tuples(out);
}
