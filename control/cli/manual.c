/* A hidden verb that the build runs: the man pages and bash completion, from the table of verbs. */
#include "control/cli/verb.h"
#include "control/workers/tuning.h"

#include <stdio.h>

/* Escapes what roff would take for a request or a hyphen. */
static void put_roff(const char *text) {
    for (const char *at = text; *at != '\0'; at++) {
        if ((at == text || at[-1] == '\n') && strchr(".'", *at) != NULL)
            fputs("\\&", stdout);
        if (*at == '\\' || *at == '-')
            putchar('\\');
        putchar(*at == '\\' ? 'e' : *at);
    }
}

static void put_options(const struct verb_option *option) {
    for (; option != NULL && option->name != NULL; option++) {
        fputs(".TP\n\\fB\\-\\-", stdout);
        put_roff(option->name);
        printf("\\fR \\fI%s\\fR\n", option->value != NULL ? option->value : "");
        put_roff(option->help);
        printf(".%s%s\n", option->required ? " Required." : "",
               option->repeats ? " May be repeated." : "");
    }
}

static void put_verb(const struct verb *verb) {
    put_roff(verb->summary);
    puts(".");
    if (verb->description != NULL) {
        put_roff(verb->description);
        putchar('\n');
    }
    put_options(verb->options);
}

static void put_heading(const char *program, const char *summary, const char *verb,
                        const char *operands) {
    printf(".TH %s 1 \"\" \"Strait " STRAIT_VERSION "\"\n.SH NAME\n%s \\- %s\n", program, program,
           summary);
    printf(".SH SYNOPSIS\n.B %s\n%s[OPTION]... %s\n", program, verb,
           operands != NULL ? operands : "");
}

static void put_ending(const char *others) {
    puts(".SH COMMON OPTIONS");
    put_options(verb_common_options);
    printf(
        ".SH ENVIRONMENT\n.TP\n.B STRAIT_HOME\n"
        "The home, unless \\-\\-home is given. Without either, it is the current folder if that\n"
        "is a home, and else ~/.local/state/strait.\n"
        ".SH EXIT STATUS\n0 for success, 1 for a failure or a difference, and 2 for wrong usage.\n"
        ".SH SEE ALSO\n%s\n",
        others);
}

static void put_main_page(void) {
    put_heading("strait", "Replicate PostgreSQL databases", "VERB ", "[OPERAND]...");
    puts(".SH VERBS");
    for (const struct verb *const *verb = verb_table; *verb != NULL; verb++) {
        if ((*verb)->summary == NULL)
            continue;
        printf(".SS strait %s %s\n", (*verb)->name,
               (*verb)->operands != NULL ? (*verb)->operands : "");
        put_verb(*verb);
    }
    put_ending("ggsci(1), logdump(1)");
}

static void put_program_page(const char *program, const struct verb *verb) {
    put_heading(program, verb->summary, "", verb->operands);
    puts(".SH DESCRIPTION");
    put_verb(verb);
    put_ending("strait(1)");
}

static void put_option_words(const struct verb_option *option) {
    for (; option != NULL && option->name != NULL; option++)
        printf(" --%s", option->name);
}

static void put_completion(void) {
    puts(
        "_strait() {\n"
        "    local word=${COMP_WORDS[COMP_CWORD]} verb=${COMP_WORDS[1]} words=\n"
        "    case ${1##*/} in\n"
        "    ggsci) verb=shell ;;\n"
        "    logdump) verb=logdump ;;\n"
        "    *) ((COMP_CWORD > 1)) || verb= ;;\n"
        "    esac\n"
        "    case $verb:$word in");
    fputs("    :*) words='--help --version", stdout);
    for (const struct verb *const *verb = verb_table; *verb != NULL; verb++)
        if ((*verb)->summary != NULL)
            printf(" %s", (*verb)->name);
    for (const struct verb *const *verb = verb_table; *verb != NULL; verb++) {
        if ((*verb)->summary == NULL)
            continue;
        printf("' ;;\n    %s:-*) words='", (*verb)->name);
        put_option_words((*verb)->options);
        put_option_words(verb_common_options);
    }
    fputs("' ;;\n    tune:*) [[ $3 == --home ]] || words='", stdout);
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        printf(" %s", tunables[setting].name);
    puts(
        "' ;;\n"
        "    esac\n"
        "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
        "}\n"
        "complete -o default -F _strait strait ggsci logdump");
}

static bool run_manual(const struct arguments *arguments, struct error *error) {
    const char *file = arguments->operands[0];
    if (strcmp(file, "strait.1") == 0)
        put_main_page();
    else if (strcmp(file, "ggsci.1") == 0)
        put_program_page("ggsci", &verb_shell);
    else if (strcmp(file, "logdump.1") == 0)
        put_program_page("logdump", &verb_logdump);
    else if (strcmp(file, "strait.bash") == 0)
        put_completion();
    else
        return error_set(error, ERROR_USAGE, "there is no file \"%s\" to make", file);
    return true;
}

const struct verb verb_manual = {
    .name = "manual",
    .operands = "strait.1 | ggsci.1 | logdump.1 | strait.bash",
    .least_operands = 1,
    .most_operands = 1,
    .run = run_manual,
};
