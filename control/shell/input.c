/* Where commands come from: a terminal with editing and history, a pipe, or an OBEY file. */
#include "control/shell/command.h"

#include <ctype.h>
#include <editline/readline.h>
#include <locale.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#define COMMAND_LIMIT (64 * KIB)
#define OBEY_DEPTH_LIMIT 16
#define HISTORY_LIMIT 500
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct prompt {
    char text[128];
};

static struct prompt next_prompt(struct session *session) {
    char host[64] = "";
    gethostname(host, sizeof host - 1);
    struct prompt prompt;
    text_format(prompt.text, sizeof prompt.text, "GGSCI (%s) %u> ", host, ++session->commands);
    return prompt;
}

/* Adds a line to the command, and says whether it ended in & and so goes on. */
static bool gather(struct buffer *command, const char *text) {
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    bool is_comment = strncmp(text + strspn(text, " \t"), "--", 2) == 0;
    if (is_comment || length == 0)
        return command->size > 0;
    bool continued = text[length - 1] == '&' &&
                     (command->size > 0 || strncasecmp(text + strspn(text, " \t"), "SH", 2) != 0);
    buffer_append(command, text, length - continued);
    if (continued)
        buffer_put_byte(command, ' ');
    return continued;
}

/* False at the end of the file, or with an error. */
static bool read_line(FILE *file, size_t room, struct buffer *text, struct error *error) {
    text->size = 0;
    int byte;
    while ((byte = getc(file)) != EOF && byte != '\n' && byte != '\r') {
        if (byte == '\0')
            return error_refuse(error, "Save it as UTF-8.", "this is not a text file");
        if (text->size >= room)
            return error_set(error, ERROR_FAILED, "a command passes the limit of %zu bytes",
                             COMMAND_LIMIT);
        buffer_put_byte(text, (uint8_t)byte);
    }
    if (ferror(file))
        return error_system(error, "cannot read commands");
    return byte != EOF || text->size > 0;
}

static void run_gathered(struct session *session, struct buffer *command) {
    if (command->size > 0 && session->depth > 0) {
        AUTO_BUFFER masked = {};
        session_mask(buffer_text(command), &masked);
        printf("%s%s\n", next_prompt(session).text, buffer_text(&masked));
    }
    session_execute(session, buffer_text(command));
    command->size = 0;
}

static bool run_file(struct session *session, FILE *file, struct error *error) {
    AUTO_BUFFER command = {};
    AUTO_BUFFER text = {};
    *error = (struct error){};
    while (!session->finished && !session->runaway &&
           read_line(file, COMMAND_LIMIT - MIN(command.size, COMMAND_LIMIT), &text, error))
        if (!gather(&command, buffer_text(&text)))
            run_gathered(session, &command);
    if (error->code != ERROR_NONE)
        return false;
    run_gathered(session, &command);
    return true;
}

bool command_obey(struct line *line, struct error *error) {
    struct session *session = line->session;
    const char *name;
    if (!line_word(line, "a file", &name, error) || !line_end(line, error))
        return false;
    if (session->depth == OBEY_DEPTH_LIMIT) {
        session->runaway = true;
        return error_refuse(error, "Does a file obey itself?",
                            "OBEY files are nested past the limit of %d", OBEY_DEPTH_LIMIT);
    }
    struct error ignored;
    AUTO_FREE char *path = access(name, F_OK) != 0 && session_open_home(session, false, &ignored)
                               ? home_path(session->home, "%s", name)
                               : memory_text(name);
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return error_system(error, "cannot open %s", path);
    session->depth++;
    bool read = run_file(session, file, error);
    session->depth--;
    session->runaway &= session->depth > 0;
    fclose(file);
    return read || error_wrap(error, "%s", path);
}

bool command_history(struct line *line, struct error *error) {
    int64_t wanted = 10;
    if (!line_at_end(line) && !line_number(line, 1, HISTORY_LIMIT, &wanted, error))
        return false;
    for (int i = MAX(history_length - (int)wanted, 0); i < history_length; i++) {
        const HIST_ENTRY *entry = history_get(history_base + i);
        printf("%4d: %s\n", i + 1, entry != NULL ? entry->line : "");
    }
    return line_end(line, error);
}

/* libedit's completion takes no context. */
static struct completion {
    struct session *session;
    const char *start;
    char **matches;
    size_t count;
} completion;

static void offer(UNUSED void *context, const char *word) {
    for (size_t i = 0; i < completion.count; i++)
        if (strcmp(completion.matches[i], word) == 0)
            return;
    if (strncasecmp(word, completion.start, strlen(completion.start)) == 0)
        ARRAY_PUSH(completion.matches, completion.count) = memory_text(word);
}

static char *next_match(UNUSED const char *start, UNUSED int state) {
    return completion.count > 0 ? completion.matches[--completion.count] : NULL;
}

static char **complete(const char *start, int from, UNUSED int to) {
    AUTO_FREE char *typed = memory_printf("%.*s", from, rl_line_buffer);
    completion.start = start;
    command_complete(typed, offer, NULL);
    AUTO_GROUPS groups = {};
    struct error ignored;
    if (typed[strspn(typed, " \t")] != '\0' && completion.session->home != NULL &&
        registry_list(completion.session->home, &groups, &ignored))
        for (size_t i = 0; i < groups.count; i++)
            offer(NULL, groups.items[i].name);
    char **matches = rl_completion_matches(start, next_match);
    free(completion.matches);
    completion.matches = NULL;
    return matches;
}

static char *history_path(const struct session *session) {
    return session->home != NULL ? home_path(session->home, "dirchk/history") : NULL;
}

static void remember(const struct session *session, const char *command) {
    AUTO_BUFFER masked = {};
    session_mask(command, &masked);
    add_history(buffer_text(&masked));
    AUTO_FREE char *path = history_path(session);
    if (path != NULL)
        write_history(path);
}

static void run_terminal(struct session *session) {
    struct error ignored;
    session_open_home(session, false, &ignored);
    printf("Strait " STRAIT_VERSION " command interpreter. HELP lists the commands.\n");
    if (session->home != NULL)
        printf("Home: %s\n", home_folder(session->home));
    setlocale(LC_CTYPE, "");
    completion.session = session;
    rl_attempted_completion_function = complete;
    using_history();
    stifle_history(HISTORY_LIMIT);
    AUTO_FREE char *path = history_path(session);
    if (path != NULL)
        read_history(path);

    AUTO_BUFFER command = {};
    while (!session->finished) {
        if (command.size == 0)
            putchar('\n');
        AUTO_FREE char *text = readline(command.size == 0 ? next_prompt(session).text : "> ");
        if (text == NULL)
            break;
        if (gather(&command, text) || command.size == 0)
            continue;
        remember(session, buffer_text(&command));
        run_gathered(session, &command);
    }
    putchar('\n');
}

bool input_run(struct session *session, struct error *error) {
    if (!session->interactive)
        return run_file(session, stdin, error);
    run_terminal(session);
    return true;
}
