#include "drivers/postgres/apply/script.h"

void script_reset(struct script *script) {
    arena_reset(&script->arena);
    buffer_reset(&script->scratch, 4 * MIB);
    *script = (struct script){.arena = script->arena, .scratch = script->scratch};
}

void script_free(struct script *script) {
    arena_free(&script->arena);
    buffer_free(&script->scratch);
}

static struct command *add_command(struct script *script, struct statement *statement, size_t count,
                                   int64_t rows) {
    struct command *command = arena_take(&script->arena, sizeof *command);
    *command = (struct command){
        .statement = statement,
        .values = arena_take(&script->arena, count * sizeof *command->values),
        .sizes = arena_take(&script->arena, count * sizeof *command->sizes),
        .rows = rows,
    };
    *(script->last != NULL ? &script->last->next : &script->first) = command;
    script->last = command;
    script->applied_rows += (uint64_t)MAX(rows, 0);
    return command;
}

static void bind(struct script *script, struct command *command, struct value value) {
    bool null = value.kind != VALUE_TEXT;
    command->values[command->count] =
        null ? NULL : arena_copy(&script->arena, value.text, value.size);
    command->sizes[command->count++] = null ? 0 : (int)value.size;
}

static void bind_scratch(struct script *script, struct command *command) {
    bind(script, command, value_of((const char *)script->scratch.data, script->scratch.size));
    script->scratch.size = 0;
}

struct command *script_add(struct script *script, struct statement *statement,
                           const struct value *values, size_t count) {
    struct command *command = add_command(script, statement, count, -1);
    for (size_t i = 0; i < count; i++)
        bind(script, command, values[i]);
    return command;
}

struct command *script_add_sql(struct script *script, const char *sql, const struct value *values,
                               size_t count) {
    struct statement *statement = arena_zeroed(&script->arena, 1, sizeof *statement);
    statement->sql = arena_text(&script->arena, sql);
    return script_add(script, statement, values, count);
}

struct command *script_add_prepared(struct script *script, const char *name, const char *sql,
                                    const struct value *values, size_t count) {
    struct statement *statement = arena_zeroed(&script->arena, 1, sizeof *statement);
    statement->sql = sql;
    text_format(statement->name, sizeof statement->name, "%s", name);
    return script_add(script, statement, values, count);
}

static struct value value_for(struct parameter parameter, const struct net_change *change) {
    return (parameter.old ? change->before : change->after)[parameter.column];
}

struct command *script_add_row(struct script *script, struct statement *statement,
                               struct net_change change) {
    struct command *command = add_command(script, statement, statement->parameter_count, 1);
    for (size_t i = 0; i < statement->parameter_count; i++)
        bind(script, command, value_for(statement->parameters[i], &change));
    return command;
}

/* An array in binary form needs no escaping here and no parsing there. */
static void bind_array(struct script *script, struct command *command, struct parameter parameter,
                       const struct net_change *changes, size_t count) {
    struct buffer *out = &script->scratch;
    uint32_t header[] = {1, 0, TEXT_OID, (uint32_t)count,
                         1}; /* dimensions, flags, type, size, base */
    for (size_t i = 0; i < COUNT_OF(header); i++)
        buffer_put_big(out, header[i], 4);
    for (size_t i = 0; i < count; i++) {
        struct value value = value_for(parameter, &changes[i]);
        buffer_put_big(out, value.kind == VALUE_TEXT ? value.size : UINT32_MAX, 4);
        if (value.kind == VALUE_TEXT)
            buffer_append(out, value.text, value.size);
    }
    bind_scratch(script, command);
}

struct command *script_add_set(struct script *script, struct statement *statement,
                               const struct net_change *changes, size_t count) {
    struct command *command =
        add_command(script, statement, statement->parameter_count, (int64_t)count);
    for (size_t i = 0; i < statement->parameter_count; i++)
        bind_array(script, command, statement->parameters[i], changes, count);
    return command;
}

struct command *script_add_scan(struct script *script, struct statement *statement,
                                const struct net_change *changes, size_t count, size_t updates) {
    struct command *command =
        add_command(script, statement, 2 + statement->parameter_count, (int64_t)count);
    bind(script, command, value_of_text(number_text((int64_t)count).text));
    bind(script, command, value_of_text(number_text((int64_t)updates).text));
    for (size_t i = 0; i < statement->parameter_count; i++) {
        struct parameter parameter = statement->parameters[i];
        bind_array(script, command, parameter, changes, parameter.old ? count : updates);
    }
    return command;
}

static void put_field(struct buffer *out, struct value value) {
    static const char escapes[256] = {['\\'] = '\\', ['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r'};
    if (value.kind != VALUE_TEXT) {
        buffer_put_text(out, "\\N");
        return;
    }
    uint8_t *at = buffer_reserve(out, 2 * (size_t)value.size);
    for (size_t i = 0; i < value.size; i++) {
        uint8_t byte = (uint8_t)value.text[i];
        if (escapes[byte] != 0)
            *at++ = '\\';
        *at++ = escapes[byte] != 0 ? (uint8_t)escapes[byte] : byte;
    }
    out->size = (size_t)(at - out->data);
}

struct command *script_add_copy(struct script *script, struct statement *statement,
                                const struct net_change *changes, size_t count) {
    struct command *command = add_command(script, statement, 1, (int64_t)count);
    command->copies = true;
    for (size_t row = 0; row < count; row++) {
        for (size_t i = 0; i < statement->parameter_count; i++) {
            if (i > 0)
                buffer_put_byte(&script->scratch, '\t');
            put_field(&script->scratch, value_for(statement->parameters[i], &changes[row]));
        }
        buffer_put_byte(&script->scratch, '\n');
    }
    bind_scratch(script, command);
    return command;
}
