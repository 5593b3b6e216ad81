#include "control/cli/verb.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

struct given_option {
    const struct verb_option *option;
    const char *value;
};

const struct verb *const verb_table[] = {
#define X(name) &verb_##name,
    VERB_LIST(X)
#undef X
        NULL,
};

const struct verb_option verb_common_options[] = {
    {.name = "home", .value = "DIR", .help = "The instance's folder"},
    {.name = "help", .help = "Show this help"},
    {},
};

const char *arguments_value_at(const struct arguments *arguments, const char *name, size_t place) {
    for (size_t i = 0; i < arguments->option_count; i++)
        if (strcmp(arguments->options[i].option->name, name) == 0 && place-- == 0)
            return arguments->options[i].value;
    return NULL;
}

const char *arguments_value(const struct arguments *arguments, const char *name) {
    return arguments_value_at(arguments, name, 0);
}

bool arguments_has(const struct arguments *arguments, const char *name) {
    return arguments_value(arguments, name) != NULL;
}

bool arguments_number(const struct arguments *arguments, const char *name, int64_t least,
                      int64_t most, int64_t *number, struct error *error) {
    const char *text = arguments_value(arguments, name);
    if (text == NULL)
        return true;
    char *end = NULL;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno != 0 || end == text || *end != '\0' || value < least || value > most)
        return error_set(error, ERROR_USAGE,
                         "--%s takes a whole number from %lld to %lld, not \"%s\"", name,
                         (long long)least, (long long)most, text);
    *number = value;
    return true;
}

static void print_options(const struct verb_option *option) {
    for (; option != NULL && option->name != NULL; option++) {
        char left[64];
        text_format(left, sizeof left, "--%s %s", option->name,
                    option->value != NULL ? option->value : "");
        printf("  %-21s %s%s\n", left, option->help, option->repeats ? " (may be repeated)" : "");
    }
}

static void print_verb_help(const struct verb *verb, const char *command) {
    printf("Usage: %s", command);
    for (const struct verb_option *option = verb->options; option != NULL && option->name != NULL;
         option++)
        if (option->required)
            printf(" --%s %s", option->name, option->value);
    printf(" [OPTION]...%s%s\n\n", verb->operands != NULL ? " " : "",
           verb->operands != NULL ? verb->operands : "");
    if (verb->summary != NULL)
        printf("%s.\n\n", verb->summary);
    if (verb->description != NULL)
        printf("%s\n\n", verb->description);
    puts("Options:");
    print_options(verb->options);
    print_options(verb_common_options);
}

static void print_help(FILE *out) {
    fputs(
        "Usage: strait VERB [OPTION]... [OPERAND]...\n\n"
        "Replicates PostgreSQL databases, on one host or over an encrypted link.\n\nVerbs:\n",
        out);
    for (size_t i = 0; verb_table[i] != NULL; i++)
        if (verb_table[i]->summary != NULL)
            fprintf(out, "  %-11s%s\n", verb_table[i]->name, verb_table[i]->summary);
    fputs(
        "\n\"strait VERB --help\" tells more. An instance lives in a home folder: --home DIR after\n"
        "the verb, else $STRAIT_HOME, else the current folder if it is a home, else\n"
        "~/.local/state/strait. The exit status is 0 for success, 1 for a failure and 2 for\n"
        "wrong usage.\n",
        out);
}

static const struct verb_option *find_option(const struct verb_option *option, const char *name,
                                             size_t length) {
    for (; option != NULL && option->name != NULL; option++)
        if (strlen(option->name) == length && strncmp(option->name, name, length) == 0)
            return option;
    return NULL;
}

/* Reads the option at `*at`, and moves `*at` to its value if that is the next word. */
static bool parse_option(const struct verb *verb, char ***at, struct arguments *arguments,
                         struct error *error) {
    const char *word = strcmp(**at, "-h") == 0 ? "--help" : **at;
    size_t length = strcspn(word, "=");
    const struct verb_option *option = NULL;
    if (word[1] == '-')
        option = find_option(verb->options, word + 2, length - 2);
    if (word[1] == '-' && option == NULL)
        option = find_option(verb_common_options, word + 2, length - 2);
    if (option == NULL)
        return error_set(error, ERROR_USAGE, "unknown option %.*s", (int)length, word);

    const char *value = word[length] == '=' ? word + length + 1 : NULL;
    if (option->value == NULL && value != NULL)
        return error_set(error, ERROR_USAGE, "--%s takes no value", option->name);
    if (option->value != NULL && value == NULL && (*at)[1] == NULL)
        return error_set(error, ERROR_USAGE, "--%s needs a value: %s", option->name, option->value);
    if (option->value != NULL && !option->repeats && arguments_has(arguments, option->name))
        return error_set(error, ERROR_USAGE, "--%s is given twice", option->name);
    if (value == NULL)
        value = option->value != NULL ? *++*at : "";
    ARRAY_PUSH(arguments->options, arguments->option_count) = (struct given_option){option, value};
    return true;
}

static bool parse(const struct verb *verb, char **words, struct arguments *arguments,
                  struct error *error) {
    bool options_end = false;
    for (char **at = words; *at != NULL; at++) {
        if (options_end || (*at)[0] != '-' || (*at)[1] == '\0')
            ARRAY_PUSH(arguments->operands, arguments->operand_count) = *at;
        else if (strcmp(*at, "--") == 0)
            options_end = true;
        else if (!parse_option(verb, &at, arguments, error))
            return false;
    }
    arguments->home = arguments_value(arguments, "home");
    return true;
}

/* Operands are never repeated in a message, since one may hold a password. */
static bool check_complete(const struct verb *verb, const struct arguments *arguments,
                           struct error *error) {
    for (const struct verb_option *option = verb->options; option != NULL && option->name != NULL;
         option++)
        if (option->required && !arguments_has(arguments, option->name))
            return error_set(error, ERROR_USAGE, "%s needs --%s %s", verb->name, option->name,
                             option->value);
    if (arguments->operand_count < verb->least_operands)
        return error_set(error, ERROR_USAGE, "%s needs %s", verb->name, verb->operands);
    if (arguments->operand_count > verb->most_operands)
        return error_set(error, ERROR_USAGE, "too many operands: %s takes %s", verb->name,
                         verb->operands != NULL ? verb->operands : "none");
    return true;
}

static bool run(const struct verb *verb, const char *command, char **words,
                struct arguments *arguments, struct error *error) {
    if (!parse(verb, words, arguments, error))
        return false;
    if (arguments_has(arguments, "help"))
        print_verb_help(verb, command);
    else if (!check_complete(verb, arguments, error) || !verb->run(arguments, error))
        return false;
    return fflush(stdout) == 0 || error_system(error, "cannot write the output");
}

static int report(const char *command, const struct error *error) {
    fflush(stdout);
    if (error->message[0] != '\0')
        fprintf(stderr, "strait: error: %s\n", error->message);
    if (error->hint[0] != '\0')
        fprintf(stderr, "strait: hint: %s\n", error->hint);
    if (error->code != ERROR_USAGE)
        return 1;
    fprintf(stderr, "Try \"%s --help\".\n", command);
    return 2;
}

static int run_verb(const struct verb *verb, const char *command, char **words) {
    int status = 0;
    struct arguments arguments = {.exit_status = &status};
    struct error error = {};
    bool done = run(verb, command, words, &arguments, &error);
    free(arguments.operands);
    free(arguments.options);
    return done ? status : report(command, &error);
}

int verb_main(int count, char **words, const struct verb *only) {
    if (count > 1 && strcmp(words[1], "--version") == 0)
        return run_verb(&verb_version, "strait version", words + 2);
    if (only != NULL)
        return run_verb(only, program_invocation_short_name, words + 1);
    if (count < 2) {
        print_help(stderr);
        return 2;
    }
    const char *name = words[1];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_help(stdout);
        return 0;
    }
    for (size_t i = 0; verb_table[i] != NULL; i++) {
        if (strcmp(verb_table[i]->name, name) == 0) {
            AUTO_FREE char *command = memory_printf("strait %s", name);
            return run_verb(verb_table[i], command, words + 2);
        }
    }
    struct error error;
    if (name[0] == '-')
        error_set(&error, ERROR_USAGE, "the verb comes first, and options after it");
    else
        error_set(&error, ERROR_USAGE, "unknown verb \"%.*s\"", (int)strcspn(name, ":="), name);
    return report("strait", &error);
}

static bool run_version(UNUSED const struct arguments *arguments, UNUSED struct error *error) {

    puts("strait " STRAIT_VERSION);
    return true;
}

const struct verb verb_version = {
    .name = "version",
    .summary = "Print Strait's version",
    .run = run_version,
};
