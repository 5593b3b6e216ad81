/* The main of `strait`, and of each program that is one of its verbs under another name. */
#include "control/cli/verb.h"

int main(int count, char **words) {
    return verb_main(count, words, ONLY_VERB);
}
