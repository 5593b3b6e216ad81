/* Reading a command's words. */
#include "control/home/report.h"
#include "control/shell/command.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

bool line_at_end(const struct line *line) {
    return line->at >= line->count;
}

bool line_accept(struct line *line, const char *spellings) {
    if (line_at_end(line) || line->words[line->at].quoted)
        return false;
    const char *word = line->words[line->at].text;
    for (const char *at = spellings; *at != '\0' && *at != ' '; at += *at == '|') {
        size_t length = strcspn(at, "| ");
        if (strlen(word) == length && strncasecmp(word, at, length) == 0) {
            line->at++;
            return true;
        }
        at += length;
    }
    return false;
}

/* A word that comes after PASSWORD may be the rest of one that lacked its quotes. */
static bool may_be_secret(const struct line *line) {
    for (size_t i = 0; i < line->at; i++)
        if (strcasecmp(line->words[i].text, "PASSWORD") == 0)
            return true;
    return false;
}

bool line_expected(const struct line *line, const char *what, struct error *error) {
    if (line_at_end(line)) {
        error_set(error, ERROR_USAGE, "expected %s at the end of the command", what);
    } else {
        AUTO_BUFFER word = {};
        report_mask(may_be_secret(line) ? "..." : line->words[line->at].text, &word);
        error_set(error, ERROR_USAGE, "expected %s at column %d, not \"%.80s\"", what,
                  line->words[line->at].column, buffer_text(&word));
    }
    AUTO_BUFFER usage = {};
    command_usage(line->command, &usage);
    return error_hint(error, "The syntax is %s", buffer_text(&usage));
}

bool line_expect(struct line *line, const char *spellings, struct error *error) {
    return line_accept(line, spellings) ||
           line_expected(line, arena_copy(&line->arena, spellings, strcspn(spellings, "|")), error);
}

bool line_end(const struct line *line, struct error *error) {
    return line_at_end(line) || line_expected(line, "the end of the command", error);
}

bool line_word(struct line *line, const char *what, const char **text, struct error *error) {
    *text = "";
    if (line_at_end(line))
        return line_expected(line, what, error);
    *text = line->words[line->at++].text;
    return true;
}

bool line_number(struct line *line, int64_t least, int64_t most, int64_t *number,
                 struct error *error) {
    const char *text = line_at_end(line) ? "" : line->words[line->at].text;
    char *end = NULL;
    errno = 0;
    *number = strtoll(text, &end, 10);
    if (errno != 0 || end == text || *end != '\0' || *number < least || *number > most)
        return line_expected(
            line, arena_printf(&line->arena, "a number from %ld to %ld", least, most), error);
    line->at++;
    return true;
}

bool line_tables(struct line *line, struct table_pattern *pattern, struct error *error) {
    if (line_at_end(line))
        return line_expected(line, "a table, such as public.orders or public.*", error);
    return pattern_parse(&line->arena, line->words[line->at++].written, pattern, error);
}

const char *line_rest(const struct line *line) {
    const char *at = line->text + strspn(line->text, " \t");
    at += strcspn(at, " \t");
    return at + strspn(at, " \t");
}

static enum group_types type_of(const struct group *group) {
    return group->kind == GROUP_REPLICAT    ? TYPE_REPLICAT
           : group->kind == GROUP_COLLECTOR ? TYPE_COLLECTOR
                                            : TYPE_EXTRACT;
}

static const char *type_name(enum group_types types) {
    return types == TYPE_EXTRACT     ? "EXTRACT"
           : types == TYPE_REPLICAT  ? "REPLICAT"
           : types == TYPE_COLLECTOR ? "COLLECTOR"
                                     : "group";
}

/* 0 if no type is named. A last word is a name, whatever it spells. */
static enum group_types read_type(struct line *line) {
    if (line->at + 1 >= line->count)
        return 0;
    if (line_accept(line, "EXTRACT|EXT"))
        return TYPE_EXTRACT;
    if (line_accept(line, "REPLICAT|REP"))
        return TYPE_REPLICAT;
    if (line_accept(line, "COLLECTOR"))
        return TYPE_COLLECTOR;
    return line_accept(line, "ER") ? TYPE_ER : 0;
}

static bool find_groups(struct line *line, enum group_types types, bool with_tasks,
                        struct group_list *groups, struct error *error) {
    const char *word;
    AUTO_GROUPS all = {};
    if (!line_word(line, "a group's name", &word, error) || !registry_list(line->home, &all, error))
        return false;
    char *pattern = arena_text(&line->arena, word);
    for (char *at = pattern; *at != '\0'; at++)
        *at = (char)toupper((unsigned char)*at);
    bool wild = strpbrk(pattern, "*?") != NULL;
    if (types == 0)
        types = wild ? TYPE_ER : TYPE_ER | TYPE_COLLECTOR;
    for (const struct group *group = all.items; group < all.items + all.count; group++) {
        char owner[GROUP_NAME_SIZE];
        bool hidden = group_pump_owner(group, owner) || (group->task && !with_tasks);
        if ((type_of(group) & types) != 0 && wildcard_matches(pattern, group->name) &&
            !(wild && hidden))
            ARRAY_PUSH(groups->items, groups->count) = *group;
    }
    if (groups->count > 0)
        return true;
    error_set(error, ERROR_MISSING, wild ? "no %s matches %.80s" : "%s %.80s does not exist",
              type_name(types), pattern);
    return error_hint(error, "INFO ALL lists the groups.");
}

bool line_groups(struct line *line, bool with_tasks, struct group_list *groups,
                 struct error *error) {
    return find_groups(line, read_type(line), with_tasks, groups, error);
}

bool line_group(struct line *line, enum group_types types, struct group *group,
                struct error *error) {
    AUTO_GROUPS found = {};
    if (!find_groups(line, types, true, &found, error) || found.count == 0)
        return false;
    *group = found.items[0];
    line->at -= found.count > 1;
    return found.count == 1 || line_expected(line, "the name of one group", error);
}

bool line_for_each(struct line *line, const struct group_list *groups, group_action *action,
                   void *context, struct error *error) {
    for (size_t i = 0; i < groups->count; i++)
        if (!action(line, &groups->items[i], context, error))
            session_fail(line->session, error);
    return true;
}
