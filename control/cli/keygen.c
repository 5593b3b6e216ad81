#include "control/cli/verb.h"
#include "dataplane/base/keys.h"

static bool run(const struct arguments *arguments, struct error *error) {
    return keys_generate(arguments->operands[0], error);
}

const struct verb verb_keygen = {
    .name = "keygen",
    .operands = "FILE",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Write a new link key",
    .description =
        "Copy FILE to both hosts, and give it to `send` and `receive` as --key. Only its\n"
        "owner can read it, and a file that exists is never overwritten.",
    .run = run,
};
