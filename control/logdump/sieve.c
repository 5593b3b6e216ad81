#include "control/logdump/sieve.h"

#include "control/params/words.h"
#include "dataplane/base/clock.h"
#include "dataplane/flow/decimal.h"
#include "dataplane/flow/moment.h"

#include <time.h>

const char *operation_name(enum record_kind kind) {
    static const char *const names[] = {[RECORD_INSERT] = "Insert", [RECORD_UPDATE] = "Update",
                                        [RECORD_DELETE] = "Delete", [RECORD_TRUNCATE] = "Truncate",
                                        [RECORD_ROWS] = "Load",     [RECORD_NOTE] = "Note"};
    return kind < COUNT_OF(names) && names[kind] != NULL ? names[kind] : "Other";
}

static bool read_operation(const char *text, int64_t *kind, struct error *error) {
    /* GoldenGate's names and numbers. */
    static const struct {
        const char *name;
        enum record_kind kind;
    } aliases[] = {{"5", RECORD_INSERT},  {"3", RECORD_DELETE},         {"10", RECORD_UPDATE},
                   {"15", RECORD_UPDATE}, {"FieldComp", RECORD_UPDATE}, {"100", RECORD_TRUNCATE}};
    for (*kind = RECORD_INSERT; *kind <= RECORD_NOTE; ++*kind)
        if (strcasecmp(text, operation_name(*kind)) == 0)
            return true;
    for (size_t i = 0; i < COUNT_OF(aliases); i++) {
        *kind = aliases[i].kind;
        if (strcasecmp(text, aliases[i].name) == 0)
            return true;
    }
    return error_set(error, ERROR_USAGE,
                     "an operation is insert, update, delete, truncate, load or note, not \"%s\"",
                     text);
}

/* Without a zone it is local, as the times that logdump prints are. */
static bool read_time(const char *text, int64_t *time, struct error *error) {
    if (!moment_parse(datum_of(text, strlen(text), COLUMN_TEXT), time))
        return error_set(error, ERROR_USAGE, "a time is YYYY-MM-DD [HH:MM[:SS]], not \"%s\"", text);
    const char *clock = strchr(text, ':');
    if (strchr(text, '-') > text && (clock == NULL || strpbrk(clock, "Zz+-") == NULL)) {
        time_t seconds = *time / SECOND;
        struct tm calendar;
        gmtime_r(&seconds, &calendar)->tm_isdst = -1;
        *time += (mktime(&calendar) - seconds) * SECOND;
    }
    return true;
}

static bool read_count(const char *text, size_t size, int64_t most, int64_t *number) {
    return decimal_to_integer(datum_of(text, size, COLUMN_TEXT), number) && *number >= 0 &&
           *number <= most;
}

static int64_t join_position(int64_t file, int64_t rba) {
    return file * (INT64_C(1) << 32) + rba;
}

static bool read_position(const char *text, int64_t rba, int64_t *position, struct error *error) {
    size_t size = strcspn(text, ":");
    const char *rest = text + size + 1;
    if (!read_count(text, size, INT32_MAX, position) ||
        (text[size] != '\0' && !read_count(rest, strlen(rest), UINT32_MAX, &rba)))
        return error_set(error, ERROR_USAGE, "a position is SEQNO or SEQNO:RBA, not \"%s\"", text);
    *position = join_position(*position, rba);
    return true;
}

static bool read_criterion(struct arena *arena, struct criterion *criterion, struct error *error) {
    const char *text = criterion->text;
    switch (criterion->kind) {
    case CRITERION_TABLE:
        return pattern_parse(arena, text, &criterion->tables, error);
    case CRITERION_OPERATION:
        return read_operation(text, &criterion->number, error);
    case CRITERION_XID:
        return read_count(text, strlen(text), INT64_MAX, &criterion->number) ||
               error_set(error, ERROR_USAGE, "an XID is a number, not \"%s\"", text);
    case CRITERION_SINCE:
    case CRITERION_UNTIL:
        return read_time(text, &criterion->number, error);
    case CRITERION_FROM:
        return read_position(text, 0, &criterion->number, error);
    case CRITERION_TO:
        return read_position(text, UINT32_MAX, &criterion->number, error);
    default:
        return true;
    }
}

bool sieve_add(struct sieve *sieve, enum criterion_kind kind, bool excludes, const char *text,
               struct error *error) {
    struct criterion criterion = {
        .kind = kind, .excludes = excludes, .text = arena_text(&sieve->arena, text)};
    if (!read_criterion(&sieve->arena, &criterion, error))
        return false;
    *(struct criterion *)ARENA_PUSH(&sieve->arena, sieve->criteria, sieve->count) = criterion;
    return true;
}

static bool row_holds(const struct record *record, const struct value *row, const char *text) {
    for (size_t i = 0; row != NULL && i < record->table->column_count; i++)
        if (row[i].kind == VALUE_TEXT &&
            memmem(row[i].text, row[i].size, text, strlen(text)) != NULL)
            return true;
    return false;
}

static bool meets(const struct criterion *criterion, const struct walk *walk) {
    const struct record *record = &walk->record;
    int64_t time = walk->transaction != NULL ? walk->transaction->time : walk->frame.time;
    struct selection tables = {.rules = &(struct table_rule){.source = criterion->tables},
                               .rule_count = 1};
    switch (criterion->kind) {
    case CRITERION_TABLE:
        return record->table != NULL && selection_takes(&tables, record->table);
    case CRITERION_OPERATION:
        return record->kind == criterion->number;
    case CRITERION_TEXT:
        return row_holds(record, record->after, criterion->text) ||
               row_holds(record, record->before, criterion->text);
    case CRITERION_XID:
        return walk->transaction != NULL && walk->transaction->xid == (uint64_t)criterion->number;
    case CRITERION_SINCE:
        return time >= criterion->number;
    case CRITERION_UNTIL:
        return time <= criterion->number;
    case CRITERION_FROM:
        return join_position(walk->number & INT32_MAX, walk->rba) >= criterion->number;
    default:
        return join_position(walk->number & INT32_MAX, walk->rba) <= criterion->number;
    }
}

bool sieve_passes(const struct sieve *sieve, const struct walk *walk) {
    unsigned wanted = 0, met = 0;
    for (size_t i = 0; i < sieve->count && !sieve->disabled; i++) {
        const struct criterion *criterion = &sieve->criteria[i];
        bool hit = meets(criterion, walk);
        if (criterion->excludes ? hit : !hit && sieve->mode == SIEVE_ALL)
            return false;
        wanted |= (unsigned)!criterion->excludes << criterion->kind;
        met |= (unsigned)hit << criterion->kind;
    }
    return met == wanted || (sieve->mode == SIEVE_ANY && met != 0);
}

void sieve_free(struct sieve *sieve) {
    arena_free(&sieve->arena);
    *sieve = (struct sieve){};
}
