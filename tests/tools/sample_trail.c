/* sample-trail PREFIX FIRST COUNT: appends that many known transactions to a trail, in a new file.
 * Each is a frame of its own, and transaction n commits n minutes after 2024 began. */
#include "dataplane/base/clock.h"
#include "dataplane/trail/builder.h"
#include "dataplane/trail/catalog.h"

#include <stdio.h>

#define START (INT64_C(1704067200) * SECOND)

static const struct column columns[] = {{"id", "integer", COLUMN_INTEGER, true},
                                        {"note", "text", COLUMN_TEXT, false}};

static const struct table *define(struct catalog *catalog, const char *name) {
    return catalog_add(catalog, &(struct table){"shop", name, "", "", "", "UTF8", false,
                                                COUNT_OF(columns), columns, 0});
}

static bool add_transaction(struct trail_builder *builder, struct catalog *catalog, long number,
                            struct error *error) {
    AUTO_FREE char *id = memory_printf("%ld", number);
    const struct value row[] = {value_of(id, strlen(id)), value_of("a\n\x1b[0mé", 8)};
    const struct value changed[] = {row[0], {.kind = VALUE_UNCHANGED}}, key[] = {row[0], {}};
    const struct table *orders = define(catalog, "orders"), *items = define(catalog, "Items");
    const struct record records[] = {
        {RECORD_INSERT, orders, .after = row, .tokens = &(struct token){"who", "me"},
         .token_count = 1},
        {RECORD_UPDATE, orders, .after = changed},
        {RECORD_DELETE, items, .before = key},
        {RECORD_ROWS, items, .text = "1\tx\\ty\n2\t\\N\n", .size = 12, .row_count = 2},
    };
    struct transaction transaction = {(uint64_t)number,
                                      "",
                                      "",
                                      {{0, 0, 0, 0, 0, 0, 0, (uint8_t)number}},
                                      START + number * MINUTE};
    trail_builder_begin(builder, &transaction);
    for (size_t i = 0; i < COUNT_OF(records); i++)
        if (!trail_builder_add(builder, &records[i], error))
            return false;
    transaction.position.bytes[8] = 1;
    return trail_builder_commit(builder, transaction.position, error) &&
           trail_builder_seal(builder, error);
}

int main(int count, char **words) {
    if (count != 4)
        return 2;
    struct error error;
    struct trail_writer *writer =
        trail_writer_open(&(struct trail_writer_options){.prefix = words[1], .node = -1}, &error);
    bool done = writer != NULL;
    if (done) {
        struct catalog *catalog = catalog_new();
        struct trail_builder *builder = trail_builder_new(
            &(struct trail_builder_options){.writer = writer, .file_size = MIB, .compression = 1});
        trail_builder_roll(builder, false);
        long first = strtol(words[2], NULL, 10), last = first + strtol(words[3], NULL, 10) - 1;
        for (long number = first; number <= last && done; number++)
            done = add_transaction(builder, catalog, number, &error);
        trail_builder_free(builder);
        catalog_free(catalog);
        trail_writer_close(writer);
    }
    if (!done)
        fprintf(stderr, "%s\n", error.message);
    return !done;
}
