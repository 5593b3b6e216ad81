/* Rows of numbers and hashes gain little from a search for distant repeats, and that search is up
 * to two thirds of zstd's time. So at level 1 a tiny match table is used for as long as it packs
 * nearly as well as the usual one. Both are tried again now and then. */
#include "dataplane/trail/compressor.h"

#include <zstd.h>

#define TINY_TABLE_LOG 8
#define TINY_MATCH 7
#define TRIAL_FROM (64 * KIB)
#define TRIAL_INTERVAL 32
#define NEARLY 0.7
/* Data that packs better than this has repeats worth finding. */
#define POOR_RATIO 4

struct compressor {
    ZSTD_CCtx *context;
    struct buffer packed;
    double ratios[2]; /* of the last large frame, with the usual table and with the tiny one */
    unsigned frames;
};

struct compressor *compressor_new(void) {
    struct compressor *compressor = memory_zeroed(1, sizeof *compressor);
    compressor->context = ZSTD_createCCtx();
    return compressor;
}

void compressor_free(struct compressor *compressor) {
    ZSTD_freeCCtx(compressor->context);
    buffer_free(&compressor->packed);
    free(compressor);
}

static bool wants_tiny_table(struct compressor *compressor) {
    const double *ratios = compressor->ratios;
    unsigned place = compressor->frames++ % TRIAL_INTERVAL;
    return place > 0 && ratios[0] < POOR_RATIO && (place == 1 || ratios[1] >= NEARLY * ratios[0]);
}

struct scan compressor_pack(struct compressor *compressor, struct scan body, int level) {
    size_t size = scan_left(&body), bound = ZSTD_compressBound(size);
    bool judged = level == 1 && size >= TRIAL_FROM;
    bool tiny = judged && wants_tiny_table(compressor);
    ZSTD_CCtx_setParameter(compressor->context, ZSTD_c_compressionLevel, level);
    ZSTD_CCtx_setParameter(compressor->context, ZSTD_c_hashLog, tiny ? TINY_TABLE_LOG : 0);
    ZSTD_CCtx_setParameter(compressor->context, ZSTD_c_minMatch, tiny ? TINY_MATCH : 0);
    uint8_t *packed = buffer_reserve(&compressor->packed, bound);
    size_t packed_size = ZSTD_compress2(compressor->context, packed, bound, body.at, size);
    if (ZSTD_isError(packed_size))
        return body;
    if (judged)
        compressor->ratios[tiny] = (double)size / (double)packed_size;
    return scan_over(packed, packed_size);
}
