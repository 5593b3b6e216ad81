#include "drivers/postgres/apply/script.h"

#include "drivers/postgres/apply/values.h"

void script_reset(struct script *script) {
    arena_reset(&script->arena);
    buffer_reset(&script->scratch, 4 * MIB);
    *script = (struct script){.arena = script->arena, .scratch = script->scratch};
}

void script_free(struct script *script) {
    arena_free(&script->arena);
    buffer_free(&script->scratch);
}

static void append(struct script *script, struct command *command) {
    command->next = NULL;
    *(script->last != NULL ? &script->last->next : &script->first) = command;
    script->last = command;
}

static struct command *make_command(struct script *script, struct statement *statement,
                                    size_t count, int64_t rows) {
    struct command *command = arena_take(&script->arena, sizeof *command);
    *command = (struct command){
        .statement = statement,
        .values = arena_take(&script->arena, count * sizeof *command->values),
        .sizes = arena_take(&script->arena, count * sizeof *command->sizes),
        .rows = rows,
        .early = script->early,
    };
    return command;
}

static struct command *enter(struct script *script, struct command *command) {
    append(script, command);
    script->applied_rows += (uint64_t)MAX(command->rows, 0);
    return command;
}

static struct command *add_command(struct script *script, struct statement *statement, size_t count,
                                   int64_t rows) {
    return enter(script, make_command(script, statement, count, rows));
}

static void bind(struct script *script, struct command *command, struct value value) {
    bool null = value.kind != VALUE_TEXT;
    command->values[command->count] =
        null ? NULL : arena_copy(&script->arena, value.text, value.size);
    command->sizes[command->count++] = null ? 0 : (int)value.size;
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

void script_take_turn(struct script *script, uint64_t turn, const char *opening, const char *gate) {
    struct command *next = script->first->next;
    struct script late = {};
    script->first = script->last = NULL;
    for (struct command *command; (command = next) != NULL;) {
        next = command->next;
        append(command->early ? script : &late, command);
    }
    script_add_sql(script, gate, NULL, 0)->next = late.first;
    script->last = late.last != NULL ? late.last : script->last;
    script->turn = turn;
    script->opening = arena_text(&script->arena, opening);
}

struct command *script_add_row(struct script *script, struct statement *statement,
                               struct net_change change) {
    struct command *command = add_command(script, statement, statement->parameter_count, 1);
    for (size_t i = 0; i < statement->parameter_count; i++)
        bind(script, command, value_for(statement->parameters[i], &change));
    return command;
}

struct command *script_add_set(struct script *script, struct statement *statement,
                               const struct net_change *changes, size_t count) {
    struct command *command =
        make_command(script, statement, statement->parameter_count, (int64_t)count);
    command->count = (int)statement->parameter_count;
    if (!values_make_arrays(&script->arena, statement->parameters, statement->parameter_count,
                            changes, count, command->values, command->sizes))
        return NULL;
    return enter(script, command);
}

struct command *script_add_scan(struct script *script, struct statement *statement,
                                const struct net_change *changes, size_t count, size_t updates) {
    struct command *command =
        add_command(script, statement, 2 + statement->parameter_count, (int64_t)count);
    bind(script, command, value_of_text(number_text((int64_t)count).text));
    bind(script, command, value_of_text(number_text((int64_t)updates).text));
    for (size_t i = 0; i < statement->parameter_count; i++, command->count++) {
        const struct parameter *parameter = &statement->parameters[i];
        values_make_arrays(&script->arena, parameter, 1, changes, parameter->old ? count : updates,
                           &command->values[command->count], &command->sizes[command->count]);
    }
    return command;
}

struct command *script_add_copy(struct script *script, struct statement *statement,
                                const struct net_change *changes, size_t count) {
    struct buffer *data = &script->scratch;
    bool binary = statement->parameter_count > 0 && statement->parameters[0].type != NULL;
    struct command *command = NULL;
    if (!binary)
        values_put_lines(data, statement, changes, count);
    if (!binary || values_put_tuples(data, statement, changes, count)) {
        command = add_command(script, statement, 1, (int64_t)count);
        command->copies = true;
        bind(script, command, value_of((const char *)data->data, data->size));
    }
    data->size = 0;
    return command;
}
