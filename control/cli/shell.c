#include "control/shell/shell.h"

#include "control/cli/verb.h"

#include <stdio.h>

static bool run_shell(const struct arguments *arguments, struct error *error) {
    if (!arguments_has(arguments, "reference"))
        return shell_run(arguments->home, error);
    AUTO_BUFFER reference = {};
    shell_describe(&reference);
    fputs(buffer_text(&reference), stdout);
    return true;
}

const struct verb verb_shell = {
    .name = "shell",
    .summary = "Run the GGSCI-compatible control shell (also ggsci)",
    .description =
        "Reads commands from the terminal or from a pipe; HELP lists them. From a pipe,\n"
        "the exit status is 1 if any command failed.",
    .options =
        (const struct verb_option[]){
            {.name = "reference", .help = "Print the table of commands as Markdown"},
            {},
        },
    .run = run_shell,
};
