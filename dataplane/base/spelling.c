#include "dataplane/base/spelling.h"

#include "dataplane/base/memory.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

static bool same(char a, char b) {
    return toupper((unsigned char)a) == toupper((unsigned char)b);
}

/* The fewest insertions, deletions, replacements and swaps of neighbours that turn a into b. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size) {
    uint8_t cost[SPELLING_LIMIT][SPELLING_LIMIT] = {};
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            int best = (int)MAX(i, j);
            if (i > 0 && j > 0)
                best = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
                           cost[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a_size][b_size];
}

void spelling_offer(struct spelling *spelling, const char *word, size_t size) {
    size_t wrong_size = strnlen(spelling->wrong, SPELLING_LIMIT);
    size_t most = (MAX(size, wrong_size) + 1) / 3;
    if (MAX(size, wrong_size) >= SPELLING_LIMIT ||
        MAX(size, wrong_size) - MIN(size, wrong_size) > most)
        return;
    size_t distance = edit_distance(spelling->wrong, wrong_size, word, size);
    if (distance > most || (spelling->nearest[0] != '\0' && distance >= spelling->distance))
        return;
    text_format(spelling->nearest, sizeof spelling->nearest, "%.*s", (int)size, word);
    spelling->distance = distance;
}

struct spelling_hint spelling_hint(const struct spelling *spelling) {
    struct spelling_hint hint = {};
    if (spelling->nearest[0] != '\0')
        text_format(hint.text, sizeof hint.text, "; did you mean %s?", spelling->nearest);
    return hint;
}
