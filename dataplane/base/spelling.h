/* Finds the known word that a wrong one was probably meant to be. Letter case does not count. */
#pragma once

#include <stddef.h>

#define SPELLING_LIMIT 64

/* Set `wrong`, zero the rest, and offer each known word. */
struct spelling {
    const char *wrong;
    char nearest[SPELLING_LIMIT]; /* empty while nothing is near */
    size_t distance;
};

void spelling_offer(struct spelling *spelling, const char *word, size_t size);

struct spelling_hint {
    char text[SPELLING_LIMIT + 24];
};

/* "; did you mean WORD?", or nothing. */
struct spelling_hint spelling_hint(const struct spelling *spelling);
