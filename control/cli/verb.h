/* The verbs of the command line. Each is declared once, and that drives parsing and --help.
 * To add one, define `const struct verb verb_NAME` and add NAME to VERB_LIST. */
#pragma once

#include "dataplane/base/memory.h"

#include <stdint.h>

/* In the order of `strait --help`. */
/* clang-format off */
#define VERB_LIST(X) \
    X(replicate) \
    X(keygen) \
    X(send) \
    X(receive) \
    X(wait) \
    X(status) \
    X(top) \
    X(tune) \
    X(doctor) \
    X(verify) \
    X(reload) \
    X(add) \
    X(drop) \
    X(cutover) \
    X(remove) \
    X(manager) \
    X(shell) \
    X(check) \
    X(logdump) \
    X(version) \
    X(worker) \
    X(manual)
/* clang-format on */

struct verb_option {
    const char *name;  /* without the dashes; NULL ends a list */
    const char *value; /* what --help calls its value; NULL for a switch */
    const char *help;
    bool repeats, required;
};

#define OPTION_JSON {.name = "json", .help = "Print JSON"}

/* A parsed command line. The strings are main's. */
struct arguments {
    const char *home; /* --home's value, which every verb takes, or NULL */
    char **operands;
    size_t operand_count;
    struct given_option *options;
    size_t option_count;
    int *exit_status; /* for a verb that succeeds with another status than 0 */
};

struct verb {
    const char *name;
    const char *operands; /* for the usage line; NULL if it takes none */
    size_t least_operands, most_operands;
    const char *summary;               /* one line; NULL hides the verb */
    const char *description;           /* more for the verb's own --help, or NULL */
    const struct verb_option *options; /* or NULL */
    /* On false, main prints the error and its hint, and exits 2 for ERROR_USAGE or else 1.
     * A verb that has reported for itself fails with an empty message. */
    bool (*run)(const struct arguments *arguments, struct error *error);
};

#define X(name) extern const struct verb verb_##name;
VERB_LIST(X)
#undef X

/* All verbs, and the options that each of them takes. Each list ends with a zeroed entry. */
extern const struct verb *const verb_table[];
extern const struct verb_option verb_common_options[];

/* An option's value, "" for a switch, or NULL if it was not given. */
const char *arguments_value(const struct arguments *arguments, const char *name);
/* The values of an option that repeats; NULL past the last. */
const char *arguments_value_at(const struct arguments *arguments, const char *name, size_t place);
bool arguments_has(const struct arguments *arguments, const char *name);
/* Leaves `*number` alone if the option was not given. */
bool arguments_number(const struct arguments *arguments, const char *name, int64_t least,
                      int64_t most, int64_t *number, struct error *error);

/* Runs a whole command line and returns the exit status. With `only`, the program is that verb. */
int verb_main(int count, char **words, const struct verb *only);
