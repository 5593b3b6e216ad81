#include "dataplane/flow/discard.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define KEY_TEXT_LIMIT 80
#define KEYLESS_COLUMNS_SHOWN 4

bool discards_rotate(struct discards *discards, struct error *error) {
    for (int age = DISCARD_FILES_KEPT; age > 0 && discards->path != NULL; age--) {
        if (access(discards->path, F_OK) != 0)
            break;
        AUTO_FREE char *to = memory_printf("%s.%d", discards->path, age);
        AUTO_FREE char *from =
            age > 1 ? memory_printf("%s.%d", discards->path, age - 1) : memory_text(discards->path);
        if (rename(from, to) != 0 && errno != ENOENT)
            return error_system(error, "cannot rename the discard file %s", from);
    }
    return true;
}

static void put_text(struct buffer *out, const char *text) {
    buffer_put_escaped(out, text, strlen(text));
}

static void put_value(struct buffer *out, struct value value, size_t limit) {
    if (value.kind == VALUE_TEXT)
        buffer_put_escaped(out, value.text, MIN(value.size, limit));
    else
        buffer_put_text(out, value.kind == VALUE_NULL ? "NULL" : "(unchanged)");
}

void change_describe(struct buffer *out, const struct record *change) {
    static const char *const verbs[] = {[RECORD_INSERT] = "insert into ",
                                        [RECORD_UPDATE] = "update ",
                                        [RECORD_DELETE] = "delete from ",
                                        [RECORD_TRUNCATE] = "truncate "};
    const struct table *table = change->table;
    const struct value *row = change->before != NULL ? change->before : change->after;
    buffer_put_text(out, verbs[change->kind]);
    put_text(out, table->schema);
    buffer_put_byte(out, '.');
    put_text(out, table->name);
    bool keyed = table_has_key(table);
    size_t shown = 0;
    for (size_t i = 0; row != NULL && i < table->column_count; i++) {
        if (keyed ? !table->columns[i].key : i >= KEYLESS_COLUMNS_SHOWN || !value_is_known(row[i]))
            continue;
        buffer_put_text(out, shown++ == 0 ? " (" : ", ");
        put_text(out, table->columns[i].name);
        buffer_put_byte(out, '=');
        put_value(out, row[i], KEY_TEXT_LIMIT);
    }
    buffer_put_text(out, shown > 0 ? ")" : "");
}

static void put_row(struct buffer *out, const char *title, const struct table *table,
                    const struct value *row) {
    for (size_t i = 0; row != NULL && i < table->column_count; i++) {
        if (row[i].kind == VALUE_ABSENT)
            continue;
        buffer_printf(out, "  %s ", title);
        put_text(out, table->columns[i].name);
        buffer_put_text(out, " = ");
        put_value(out, row[i], SIZE_MAX);
        buffer_put_byte(out, '\n');
    }
}

void discards_add(struct discards *discards, const struct record *change,
                  struct trail_position position, const struct error *cause) {
    struct buffer *out = &discards->waiting;
    if (discards->path == NULL)
        return;
    buffer_printf(out, "%.19s Discarding record: ", clock_format(clock_wall()).text);
    change_describe(out, change);
    buffer_printf(out, " at EXTSEQNO %" PRIu32 ", RBA %" PRIu32 "\n  Error%s%s: ", position.file,
                  position.offset + position.index, cause->state[0] != '\0' ? " " : "",
                  cause->state);
    put_text(out, cause->message);
    buffer_put_byte(out, '\n');
    put_row(out, "old", change->table, change->before);
    put_row(out, "new", change->table, change->after);
    buffer_put_byte(out, '\n');
}

bool discards_flush(struct discards *discards, struct error *error) {
    struct buffer *waiting = &discards->waiting;
    if (waiting->size == 0)
        return true;
    AUTO_CLOSE int file = open(discards->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    off_t size = file >= 0 ? lseek(file, 0, SEEK_END) : -1;
    if (size >= 0 && (size_t)size + waiting->size > discards->limit)
        return error_refuse(error,
                            "Move it away, or raise MEGABYTES on DISCARDFILE, and start the group "
                            "again; nothing has been lost.",
                            "the discard file %s is full: it may hold %zu bytes", discards->path,
                            discards->limit);
    if (size < 0 || !file_write_all(file, waiting->data, waiting->size) || fdatasync(file) != 0)
        return error_system(error, "cannot write the discard file %s", discards->path);
    buffer_reset(waiting, MIB);
    return true;
}
