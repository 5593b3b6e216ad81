#include "drivers/postgres/lsn.h"

#include <inttypes.h>
#include <stdio.h>

struct source_position lsn_position(uint64_t lsn) {
    struct source_position position = {};
    uint64_t big = htobe64(lsn);
    memcpy(position.bytes + 8, &big, sizeof big);
    return position;
}

uint64_t lsn_of(struct source_position position) {
    struct scan scan = scan_over(position.bytes + 8, 8);
    return scan_big(&scan, 8);
}

struct position_text lsn_format(uint64_t lsn) {
    struct position_text result;
    snprintf(result.text, sizeof result.text, "%" PRIX64 "/%" PRIX64, lsn >> 32, lsn & UINT32_MAX);
    return result;
}

uint64_t lsn_parse(const char *text) {
    char *end = NULL;
    uint64_t high = strtoull(text, &end, 16);
    if (end == text || *end != '/')
        return 0;
    uint64_t low = strtoull(end + 1, &end, 16);
    return *end == '\0' && (high | low) <= UINT32_MAX ? high << 32 | low : 0;
}
