/* The functions that tell of the change itself, and those for dates. */
#include "dataplane/base/clock.h"
#include "dataplane/base/spelling.h"
#include "dataplane/flow/decimal.h"
#include "dataplane/flow/functions.h"
#include "dataplane/flow/moment.h"

#include <limits.h>
#include <stdckdint.h>
#include <unistd.h>

#define NOT_A_DATE "a value is not a date, or does not fit its format"

FUNCTION(run_image) {
    const struct record *record = evaluation->record;
    const struct value *row = evaluation->row;
    bool before = (call->function->traits & TRAIT_READS_BEFORE) != 0;
    /* An update without an old row has kept its key. */
    bool kept_key = record->kind == RECORD_UPDATE && record->before == NULL;
    evaluation->row = before && !kept_key ? record->before : record->after;
    if (evaluation->row == NULL && strcmp(call->function->name, "BEFOREAFTER") == 0)
        evaluation->row = record->after;
    struct datum datum = expression_evaluate(evaluation, call->arguments);
    evaluation->row = row;
    return datum;
}

PREPARATION(prepare_token) {
    argument_as_text(call->arguments);
    return PREPARED;
}

FUNCTION(run_token) {
    const struct record *record = evaluation->record;
    for (size_t i = record->token_count; i > 0; i--) {
        const struct token *token = &record->tokens[i - 1];
        if (strlen(token->name) == values[0].size &&
            strncasecmp(token->name, values[0].text, values[0].size) == 0)
            return datum_text(token->text);
    }
    return datum_status(DATUM_NULL);
}

static struct datum operation_name(struct evaluation *evaluation) {
    const struct record *record = evaluation->record;
    if (record->kind == RECORD_UPDATE)
        return datum_text(record_changes_key(record) ? "PK UPDATE" : "UPDATE");
    if (record->kind == RECORD_DELETE)
        return datum_text("DELETE");
    return datum_text(record->kind == RECORD_TRUNCATE ? "TRUNCATE" : "INSERT");
}

static struct datum commit_time(struct evaluation *evaluation) {
    struct datum time =
        moment_write(&evaluation->arena, datum_text(MOMENT_FORMAT), evaluation->transaction->time);
    time.type = COLUMN_TIMESTAMP;
    return time;
}

static struct datum table_name(struct evaluation *evaluation) {
    const struct table *table = evaluation->record->table;
    return datum_text(arena_printf(&evaluation->arena, "%s.%s", table->schema, table->name));
}

static struct datum image_name(struct evaluation *evaluation) {
    bool before = evaluation->row != NULL && evaluation->row == evaluation->record->before;
    return datum_text(before ? "BEFORE" : "AFTER");
}

static struct datum source_position(struct evaluation *evaluation) {
    struct position_text text = evaluation->format_position(evaluation->transaction->position);
    return datum_text(arena_text(&evaluation->arena, text.text));
}

static struct datum source_offset(struct evaluation *evaluation) {
    return decimal_from_integer(evaluation,
                                (int64_t)source_position_offset(evaluation->transaction->position));
}

static struct datum transaction_id(struct evaluation *evaluation) {
    return decimal_from_integer(evaluation, (int64_t)evaluation->transaction->xid);
}

static struct datum origin(struct evaluation *evaluation) {
    return datum_text(evaluation->transaction->origin);
}

static struct datum sequence(struct evaluation *evaluation) {
    return decimal_from_integer(evaluation, (int64_t)evaluation->sequence);
}

static struct datum trail_file(struct evaluation *evaluation) {
    return decimal_from_integer(evaluation, evaluation->position.file);
}

static struct datum trail_address(struct evaluation *evaluation) {
    return decimal_from_integer(evaluation,
                                (int64_t)evaluation->position.offset + evaluation->position.index);
}

static struct datum group_name(struct evaluation *evaluation) {
    return datum_text(evaluation->group);
}

static struct datum host_name(struct evaluation *evaluation) {
    char *name = arena_zeroed(&evaluation->arena, HOST_NAME_MAX + 1, 1);
    gethostname(name, HOST_NAME_MAX);
    return datum_text(name);
}

static struct datum julian_now(struct evaluation *evaluation) {
    return decimal_from_integer(evaluation, clock_wall() + MOMENT_JULIAN_EPOCH);
}

static struct datum error_state(struct evaluation *evaluation) {
    const struct last_error *last = evaluation->last_error;
    return last != NULL ? datum_text(last->state) : datum_status(DATUM_NULL);
}

static struct datum error_message(struct evaluation *evaluation) {
    const struct last_error *last = evaluation->last_error;
    return last != NULL ? datum_text(last->message) : datum_status(DATUM_NULL);
}

static struct datum error_type(struct evaluation *evaluation) {
    const struct last_error *last = evaluation->last_error;
    return last != NULL ? datum_text(last->in_mapping ? "MAP" : "DB") : datum_status(DATUM_NULL);
}

static const struct fact {
    const char *category, *name;
    struct datum (*read)(struct evaluation *evaluation);
} facts[] = {
    {"GGHEADER", "OPTYPE", operation_name},
    {"GGHEADER", "COMMITTIMESTAMP", commit_time},
    {"GGHEADER", "TABLENAME", table_name},
    {"GGHEADER", "OBJECTNAME", table_name},
    {"GGHEADER", "BEFOREAFTERINDICATOR", image_name},
    {"GGHEADER", "LOGPOSITION", source_offset},
    {"GGHEADER", "LOGRBA", trail_address},
    {"TRANSACTION", "CSN", source_position},
    {"TRANSACTION", "XID", transaction_id},
    {"TRANSACTION", "TRANSACTIONID", transaction_id},
    {"TRANSACTION", "TIMESTAMP", commit_time},
    {"TRANSACTION", "ORIGIN", origin},
    {"RECORD", "SEQUENCE", sequence},
    {"RECORD", "FILESEQNO", trail_file},
    {"RECORD", "FILERBA", trail_address},
    {"RECORD", "TIMESTAMP", commit_time},
    {"GGENVIRONMENT", "GROUPNAME", group_name},
    {"GGENVIRONMENT", "HOSTNAME", host_name},
    {"JULIANTIMESTAMP", "", julian_now},
    {"LASTERR", "DBERRNUM", error_state},
    {"LASTERR", "DBERRMSG", error_message},
    {"LASTERR", "OPTYPE", operation_name},
    {"LASTERR", "ERRTYPE", error_type},
};

/* GoldenGate has many more facts, so only a near miss counts as a mistake. */
PREPARATION(prepare_environment) {
    const char *words[2] = {"", ""};
    for (size_t i = 0; i < call->count; i++) {
        argument_as_text(&call->arguments[i]);
        if (i < COUNT_OF(words) && call->arguments[i].kind == EXPRESSION_CONSTANT)
            words[i] = call->arguments[i].constant.text;
    }
    AUTO_FREE char *wanted = memory_printf("'%s', '%s'", words[0], words[1]);
    struct spelling spelling = {.wrong = wanted};
    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        AUTO_FREE char *known = memory_printf("'%s', '%s'", facts[i].category, facts[i].name);
        call->selector = (int)i;
        if (strcasecmp(known, wanted) == 0)
            return PREPARED;
        spelling_offer(&spelling, known, strlen(known));
    }
    bool misspelt = spelling.nearest[0] != '\0' && spelling.distance <= 2;
    error_set(error, ERROR_FAILED, "there is no %.100s%s", wanted,
              misspelt ? spelling_hint(&spelling).text : "");
    return misspelt ? PREPARED_WRONG : PREPARED_UNAVAILABLE;
}

FUNCTION(run_environment) {
    return facts[call->selector].read(evaluation);
}

PREPARATION(prepare_date) {
    for (size_t i = 0; i < call->count; i += i == 0 ? 1 : 2) {
        struct expression *format = &call->arguments[i];
        argument_as_text(format);
        if (format->kind != EXPRESSION_CONSTANT || format->constant.size > MOMENT_FORMAT_LIMIT) {
            error_set(error, ERROR_FAILED, "argument %zu must be a format of up to %d characters",
                      i + 1, MOMENT_FORMAT_LIMIT);
            return PREPARED_WRONG;
        }
    }
    return prepare_pairs(call, error);
}

static bool parse_finite(struct datum value, int64_t *moment) {
    return moment_parse(value, moment) && *moment != INT64_MIN && *moment != INT64_MAX;
}

FUNCTION(run_date) {
    int64_t moment;
    /* A column of dates has its own format, whatever the call says. */
    if (call->count == 3 && datum_is_moment(values[2]))
        return parse_finite(values[2], &moment)
                   ? moment_write(&evaluation->arena, values[0], moment)
                   : datum_invalid(evaluation, NOT_A_DATE);
    struct moment_parts parts = MOMENT_PARTS_EMPTY;
    for (size_t i = 1; i + 1 < call->count; i += 2)
        if (!moment_read(&parts, values[i], values[i + 1]))
            return datum_invalid(evaluation, NOT_A_DATE);
    return moment_join(&parts, &moment) ? moment_write(&evaluation->arena, values[0], moment)
                                        : datum_invalid(evaluation, NOT_A_DATE);
}

FUNCTION(run_now) {
    struct datum now =
        moment_write(&evaluation->arena, datum_text("YYYY-MM-DD HH:MI:SS"), clock_wall());
    now.type = COLUMN_TIMESTAMP;
    return now;
}

PREPARATION(prepare_date_difference) {
    static const char *const units[] = {"DD", "HH", "MI", "SS"};
    call->selector = argument_choice(call->arguments, units, COUNT_OF(units), error);
    return call->selector >= 0 ? PREPARED : PREPARED_WRONG;
}

FUNCTION(run_date_difference) {
    static const int64_t units[] = {0, HOUR, MINUTE, SECOND};
    int64_t from, to, difference;
    if (!parse_finite(values[1], &from) || !parse_finite(values[2], &to) ||
        ckd_sub(&difference, to, from))
        return datum_invalid(evaluation, NOT_A_DATE);
    int64_t unit = units[call->selector];
    return decimal_from_integer(evaluation,
                                unit == 0 ? moment_day(to) - moment_day(from) : difference / unit);
}
