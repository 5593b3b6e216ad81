#include "dataplane/flow/shaper.h"

#include "dataplane/base/log.h"
#include "dataplane/flow/rows.h"
#include "dataplane/trail/note.h"

#include <inttypes.h>

#define WHOLE_ROWS_HINT                                                                            \
    "Capture whole rows with GETUPDATEBEFORES in the Extract, or ADD TRANDATA ... ALLCOLS, and "   \
    "reload the table."

/* The two states of the source's row, each NULL if the change has none. */
struct images {
    const struct value *old, *new;
};

static bool fail_value(struct shaper *shaper, const char *place, const char *what) {
    if (shaper->lookup_failed)
        return false;
    const struct table *source = shaper->mapping->source;
    const char *fault = shaper->evaluation.fault;
    error_refuse(
        shaper->error,
        "Guard the expression with @COLTEST (..., INVALID), or use REPERROR (22000, DISCARD).",
        "%s: %s is INVALID for a row of %s.%s: %s", place, what, source->schema, source->name,
        fault != NULL ? fault : "it cannot be computed");
    text_format(shaper->error->state, sizeof shaper->error->state, STATE_UNMAPPED);
    return false;
}

static bool fail_unchanged(struct shaper *shaper, const char *place, const char *column) {
    const struct table *source = shaper->mapping->source;
    return error_refuse(
        shaper->error, WHOLE_ROWS_HINT,
        "%s: an update of %s.%s does not carry its large column %s, which is needed here", place,
        source->schema, source->name, column);
}

void shaper_open(struct shaper *shaper, const struct mapper_options *options) {
    *shaper = (struct shaper){.options = options};
    evaluation_open(&shaper->evaluation);
    shaper->evaluation.look_up = shaper_look_up;
    if (options->group != NULL)
        shaper->evaluation.group = options->group;
    if (options->format_position != NULL)
        shaper->evaluation.format_position = options->format_position;
}

void shaper_close(struct shaper *shaper) {
    evaluation_close(&shaper->evaluation);
    map_free(&shaper->lasting_results);
    arena_free(&shaper->lasting);
    buffer_free(&shaper->row);
    buffer_free(&shaper->lines);
}

static struct datum evaluate(struct shaper *shaper, const struct expression *expression,
                             const struct value *image) {
    shaper->evaluation.row = image;
    shaper->evaluation.unchanged = NULL;
    struct datum datum = expression_evaluate(&shaper->evaluation, expression);
    return shaper->lookup_failed ? datum_status(DATUM_INVALID) : datum;
}

static struct value *new_row(struct shaper *shaper, size_t count) {
    return arena_take(&shaper->evaluation.arena, (count + 1) * sizeof(struct value));
}

static struct images find_images(struct shaper *shaper, const struct record *record) {
    struct images images = {record->before, record->after};
    if (record->kind != RECORD_UPDATE)
        return images;
    /* Without an old row the key is unchanged, and a mapping reads nothing else of the old row. */
    if (record->before == NULL)
        return (struct images){record->after, record->after};
    size_t count = record->table->column_count;
    struct value *whole = NULL;
    for (size_t i = 0; i < count; i++) {
        if (record->after[i].kind != VALUE_UNCHANGED || !value_is_known(record->before[i]))
            continue;
        if (whole == NULL)
            images.new = whole =
                memcpy(new_row(shaper, count), record->after, count * sizeof *whole);
        whole[i] = record->before[i];
    }
    return images;
}

enum filter_sort {
    OF_CHANGE = 1,
    OF_SHARE = 2,
    OF_CONTENT = 4,
    OF_ROW = OF_SHARE | OF_CONTENT,
};

/* Clears `*passes` if the image fails a filter of those sorts. */
static bool test(struct shaper *shaper, enum record_kind kind, enum filter_sort sorts,
                 const struct value *image, bool *passes) {
    const struct mapping *mapping = shaper->mapping;
    for (size_t i = 0; i < mapping->clauses->filter_count && *passes; i++) {
        const struct mapping_filter *filter = &mapping->filters[i];
        enum filter_sort sort = !filter->of_row  ? OF_CHANGE
                                : filter->splits ? OF_SHARE
                                                 : OF_CONTENT;
        if ((sort & sorts) == 0 || (filter->operations & OPERATION_BIT(kind)) == 0)
            continue;
        struct datum verdict = evaluate(shaper, &filter->test, image);
        if (verdict.kind == DATUM_INVALID)
            return fail_value(shaper, filter->test.place, "the filter");
        if (verdict.kind == DATUM_MISSING && shaper->evaluation.unchanged != NULL)
            return fail_unchanged(shaper, filter->test.place, shaper->evaluation.unchanged);
        *passes = datum_is_true(verdict);
    }
    return true;
}

/* What the change is to the rows that the filters let through: 0 if it is nothing. */
static bool filter(struct shaper *shaper, enum record_kind *kind, struct images images) {
    bool happens = true, was = images.old != NULL, is = images.new != NULL;
    if (!test(shaper, *kind, OF_CHANGE, is ? images.new : images.old, &happens) ||
        (happens && !test(shaper, *kind, OF_ROW, images.new, &is)))
        return false;
    if (images.old == images.new)
        was = is;
    else if (happens && !test(shaper, *kind, OF_ROW, images.old, &was))
        return false;
    if (!happens || (!was && !is))
        *kind = 0;
    else if (was != is)
        *kind = is ? RECORD_INSERT : RECORD_DELETE;
    return true;
}

/* `missing` is what stands for a value that the image does not have. */
static const struct value *shape_new(struct shaper *shaper, const struct value *image,
                                     enum value_kind missing, bool must_be_whole) {
    const struct mapping *mapping = shaper->mapping;
    struct value *row = new_row(shaper, mapping->target->column_count);
    for (size_t i = 0; i < mapping->target->column_count; i++) {
        const struct mapping_column *column = &mapping->columns[i];
        const char *unchanged = NULL;
        if (column->source >= 0) {
            row[i] = image != NULL ? image[column->source] : (struct value){};
            if (row[i].kind == VALUE_UNCHANGED)
                unchanged = mapping->source->columns[column->source].name;
        } else {
            struct datum datum = evaluate(shaper, &column->value, image);
            if (datum.kind == DATUM_INVALID) {
                fail_value(shaper, column->value.place, mapping->target->columns[i].name);
                return NULL;
            }
            row[i] = value_from(datum);
            unchanged = datum.kind == DATUM_MISSING ? shaper->evaluation.unchanged : NULL;
        }
        /* A value that depends on an unchanged column alone is itself unchanged. */
        if (unchanged != NULL &&
            (must_be_whole || (column->many_columns && !mapping->inserts_only))) {
            fail_unchanged(shaper, mapping->rule->place, unchanged);
            return NULL;
        }
        if (!value_is_known(row[i]))
            row[i] =
                shaper->inherited != NULL ? shaper->inherited[i] : (struct value){.kind = missing};
    }
    return row;
}

/* Computed columns are worked out only if they serve to find the row. */
static const struct value *shape_old(struct shaper *shaper, const struct value *image) {
    const struct mapping *mapping = shaper->mapping;
    const struct table *target = mapping->target;
    if (!mapping->reshapes)
        return image;
    struct value *row = new_row(shaper, target->column_count);
    for (size_t i = 0; i < target->column_count; i++) {
        const struct mapping_column *column = &mapping->columns[i];
        bool key = target->columns[i].key;
        row[i] = (struct value){};
        if (column->source >= 0 && (key || target->full_before)) {
            row[i] = image[column->source];
        } else if (column->source < 0 && (key || !mapping->keyed)) {
            struct datum datum = evaluate(shaper, &column->value, image);
            if (datum.kind == DATUM_INVALID) {
                fail_value(shaper, column->value.place, target->columns[i].name);
                return NULL;
            }
            row[i] = value_from(datum);
        }
    }
    return row;
}

static bool add_tokens(struct shaper *shaper, const struct value *image, struct record *out) {
    const struct assignments *list = &shaper->mapping->clauses->tokens;
    if (list->count == 0)
        return true;
    struct arena *arena = &shaper->evaluation.arena;
    struct token *tokens = arena_take(arena, (out->token_count + list->count) * sizeof *tokens);
    for (size_t i = 0; i < out->token_count; i++)
        tokens[i] = out->tokens[i];
    for (size_t i = 0; i < list->count; i++) {
        struct datum datum = evaluate(shaper, &shaper->mapping->tokens[i], image);
        if (datum.kind == DATUM_INVALID)
            return fail_value(shaper, list->items[i].target.place, list->items[i].target.name);
        if (datum.kind == DATUM_VALUE)
            tokens[out->token_count++] = (struct token){list->items[i].target.name,
                                                        arena_copy(arena, datum.text, datum.size)};
    }
    out->tokens = tokens;
    return true;
}

static bool emit(struct shaper *shaper, const struct record *record) {
    return shaper->options->emit(shaper->options->context, shaper->mapping, record, shaper->error);
}

static bool flush_lines(struct shaper *shaper, struct record *out) {
    out->text = (const char *)shaper->lines.data;
    out->size = shaper->lines.size;
    bool emitted = out->row_count == 0 || emit(shaper, out);
    shaper->lines.size = out->row_count = 0;
    return emitted;
}

/* Emits one record, or adds a line to `loaded` if there is one. */
static bool yield(struct shaper *shaper, enum record_kind kind, struct images images,
                  struct record *loaded) {
    const struct record *source = shaper->evaluation.record;
    const struct mapping *mapping = shaper->mapping;
    struct record out = {.kind = kind,
                         .table = mapping->target,
                         .tokens = source->tokens,
                         .token_count = source->token_count};
    bool moved_in = kind == RECORD_INSERT && source->kind == RECORD_UPDATE &&
                    !mapping->inserts_only && !mapping->rule->switches.insert_updates &&
                    shaper->inherited == NULL;
    enum value_kind missing = kind == RECORD_UPDATE ? VALUE_UNCHANGED : VALUE_ABSENT;
    if (kind != RECORD_DELETE) {
        bool as_it_is = !mapping->reshapes && kind == source->kind;
        out.after = as_it_is ? source->after : shape_new(shaper, images.new, missing, moved_in);
        if (out.after == NULL)
            return false;
    }
    if (kind != RECORD_INSERT && source->before != NULL &&
        (out.before = shape_old(shaper, images.old)) == NULL)
        return false;
    if (!add_tokens(shaper, kind == RECORD_DELETE ? images.old : images.new, &out))
        return false;
    if (loaded == NULL)
        return emit(shaper, &out);
    rows_write(&shaper->lines, out.after, mapping->target->column_count);
    loaded->row_count++;
    loaded->tokens = out.tokens;
    loaded->token_count = out.token_count;
    /* Tokens belong to a record, so each row with its own needs one. */
    return mapping->clauses->tokens.count == 0 || flush_lines(shaper, loaded);
}

/* Runs the lookups that are there for their effect, then the EVENTACTIONS. */
static bool act(struct shaper *shaper, const struct value *image, bool *dropped) {
    const struct mapping *mapping = shaper->mapping;
    shaper->evaluation.row = image;
    for (size_t i = 0; i < mapping->clauses->lookup_count; i++)
        if (shaper_run_lookup(shaper, i) == DATUM_INVALID)
            return fail_value(shaper, mapping->clauses->lookups[i].place, "a parameter");
    const struct event_actions *events = &mapping->clauses->events;
    *dropped = events->ignore || events->discard;
    shaper->stop |= events->stop;
    if (!events->log && !events->discard && !events->abort && !events->stop)
        return true;
    struct error event;
    error_set(&event, ERROR_FAILED, "%s: EVENTACTIONS met a change of %s.%s", mapping->rule->place,
              mapping->source->schema, mapping->source->name);
    if (events->abort)
        return error_refuse(shaper->error, "Remove ABORT, or start the group with SKIPTRANSACTION.",
                            "%s", event.message);
    if (events->log || events->stop)
        log_write(events->warn ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, EVENT_GENERAL, "%s%s",
                  event.message, events->stop ? "; stopping after this transaction" : "");
    const struct mapper_options *options = shaper->options;
    return !events->discard || options->discard(options->context, mapping,
                                                shaper->evaluation.record, &event, shaper->error);
}

static bool is_ignored(const struct rule_switches *switches, enum record_kind kind) {
    return (kind == RECORD_INSERT && switches->ignore_inserts) ||
           (kind == RECORD_UPDATE && switches->ignore_updates) ||
           (kind == RECORD_DELETE && switches->ignore_deletes);
}

static void start_record(struct shaper *shaper, const struct record *record) {
    size_t lookups = shaper->mapping->clauses->lookup_count;
    shaper->evaluation.record = record;
    shaper->evaluation.fault = NULL;
    shaper->inherited = NULL;
    if (lookups > 0)
        shaper->results = arena_zeroed(&shaper->evaluation.arena, lookups, sizeof *shaper->results);
}

/* A computed column may read any value. */
static bool lacks_values(const struct mapping *mapping, const struct value *image) {
    bool any = false;
    for (size_t i = 0; i < mapping->source->column_count; i++)
        any |= image[i].kind == VALUE_UNCHANGED;
    for (size_t i = 0; any && i < mapping->target->column_count; i++)
        if (mapping->columns[i].source < 0 ||
            image[mapping->columns[i].source].kind == VALUE_UNCHANGED)
            return true;
    return false;
}

/* For an update that is an insert or a delete to this share, and the reverse to another. Only the
 * target has the large values that it left alone. */
static bool change_shares(struct shaper *shaper, enum record_kind kind, struct images images) {
    const struct mapping *mapping = shaper->mapping;
    struct share_target target = shaper->options->shares;
    struct evaluation *evaluation = &shaper->evaluation;
    bool moves = target.driver != NULL && mapping->keyed &&
                 !mapping->rule->switches.insert_updates && lacks_values(mapping, images.new);
    if (!test(shaper, RECORD_UPDATE, OF_CONTENT, kind == RECORD_INSERT ? images.old : images.new,
              &moves))
        return false;
    if (!moves)
        return true;
    const struct transaction *transaction = evaluation->transaction;
    struct handover handover = {.change =
                                    arena_printf(&evaluation->arena, "%s %" PRIu64 " %" PRIu64 " ",
                                                 source_position_format(transaction->position).text,
                                                 transaction->xid, evaluation->sequence),
                                .table = mapping->target,
                                .key = shape_old(shaper, images.old)};
    if (handover.key == NULL)
        return false;
    if (kind == RECORD_DELETE)
        return target.driver->hand_over(target.handle, &handover, shaper->error);
    shaper->inherited =
        target.driver->take_over(target.handle, &handover, &evaluation->arena, shaper->error);
    return shaper->inherited != NULL;
}

static bool follow_change(struct shaper *shaper, const struct record *record,
                          struct record *loaded) {
    const struct mapping *mapping = shaper->mapping;
    const struct rule_switches *switches = &mapping->rule->switches;
    enum record_kind kind = record->kind;
    if (is_ignored(switches, kind))
        return true;
    start_record(shaper, record);
    struct images images = find_images(shaper, record);
    bool dropped = false;
    if (mapping->clauses->filter_count > 0 && !filter(shaper, &kind, images))
        return false;
    if (kind == 0)
        return true;
    if (mapping->splits && kind != record->kind && !change_shares(shaper, kind, images))
        return false;
    if (!act(shaper, kind == RECORD_DELETE ? images.old : images.new, &dropped))
        return false;
    if (dropped || (kind == RECORD_DELETE && switches->ignore_deletes))
        return true;
    bool inserts = mapping->inserts_only || (kind == RECORD_UPDATE && switches->insert_updates) ||
                   (kind == RECORD_DELETE && switches->insert_deletes);
    struct images old_as_new = {images.old, images.old};
    if (kind == RECORD_DELETE && (inserts || switches->update_deletes))
        return yield(shaper, inserts ? RECORD_INSERT : RECORD_UPDATE, old_as_new, loaded);
    /* Without its old row, a history could not say which key has gone. */
    if (kind == RECORD_UPDATE && inserts &&
        (switches->update_befores ||
         (mapping->clauses->history != HISTORY_NONE && record_changes_key(record))) &&
        !yield(shaper, RECORD_INSERT, old_as_new, loaded))
        return false;
    return yield(shaper, inserts ? RECORD_INSERT : kind, images, loaded);
}

static bool follow_rows(struct shaper *shaper, const struct record *record) {
    const struct table *source = record->table;
    struct record out = {.kind = RECORD_ROWS, .table = shaper->mapping->target}, insert = *record;
    struct value *row = (void *)buffer_reserve(&shaper->row, source->column_count * sizeof *row);
    insert.kind = RECORD_INSERT;
    insert.after = row;
    shaper->lines.size = 0;
    for (struct scan lines = scan_over(record->text, record->size); scan_left(&lines) > 0;) {
        arena_reset(&shaper->evaluation.arena);
        if (!rows_read(&lines, &shaper->evaluation.arena, row, source->column_count))
            return error_set(shaper->error, ERROR_DAMAGED, "a loaded row does not fit %s.%s",
                             source->schema, source->name);
        bool followed = follow_change(shaper, &insert, &out);
        shaper->evaluation.record = record; /* `insert` does not outlive this function */
        if (!followed)
            return false;
    }
    return flush_lines(shaper, &out);
}

static bool owns_row(void *context, const struct value *values, bool *own,
                     UNUSED struct error *error) {
    struct shaper *shaper = context;
    const struct mapping *mapping = shaper->mapping;
    arena_reset(&shaper->evaluation.arena);
    struct value *image = new_row(shaper, mapping->source->column_count);
    for (size_t i = 0; i < mapping->share->count; i++)
        image[mapping->share->columns[i]] = values[i];
    *own = true;
    return test(shaper, RECORD_DELETE, OF_SHARE, image, own);
}

static bool follow_truncate(struct shaper *shaper, const struct record *record) {
    const struct mapping *mapping = shaper->mapping;
    const struct event_actions *events = &mapping->clauses->events;
    bool refills = record_token(record, TOKEN_REFILL)[0] != '\0';
    if ((mapping->rule->switches.ignore_truncates && !refills) || events->ignore || events->discard)
        return true;
    start_record(shaper, record);
    if (mapping->inserts_only)
        return yield(shaper, RECORD_INSERT, (struct images){}, NULL);
    struct share_target target = shaper->options->shares;
    if (mapping->share != NULL)
        return target.driver->sweep(target.handle, mapping->target, mapping->share, owns_row,
                                    shaper, shaper->error);
    if (mapping->splits)
        return error_refuse(
            shaper->error,
            "Let every Replicat of the table reach this point, truncate the target, and "
            "start each with SKIPTRANSACTION; or use IGNORETRUNCATES.",
            "%s: %s.%s was truncated, which would erase the rows of the other ranges",
            mapping->rule->place, mapping->source->schema, mapping->source->name);
    struct record out = *record;
    out.table = mapping->target;
    return emit(shaper, &out);
}

bool shaper_follow(struct shaper *shaper, const struct mapping *mapping,
                   const struct record *record, struct error *error) {
    shaper->mapping = mapping;
    shaper->error = error;
    shaper->lookup_failed = false;
    arena_reset(&shaper->evaluation.arena);
    if (record->kind == RECORD_ROWS)
        return follow_rows(shaper, record);
    if (record->kind == RECORD_TRUNCATE)
        return follow_truncate(shaper, record);
    return follow_change(shaper, record, NULL);
}
