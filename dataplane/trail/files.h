/* A trail's files, seen from outside: for status, purging and positioning. Any thread may call. */
#pragma once

#include "dataplane/trail/frame.h"

struct disk;

struct trail_file {
    uint32_t number;
    uint64_t size;
    int64_t modified; /* wall clock */
};

/* The caller frees the result. */
char *trail_file_path(const char *prefix, uint32_t number);
/* In rising order. The caller frees `*files`. */
bool trail_list(const char *prefix, struct trail_file **files, size_t *count, struct error *error);
/* The mark after the last synced frame; identity 0 if nothing has been written. */
bool trail_head(const char *prefix, struct mark *head, struct error *error);
/* The bytes from `from` (identity 0: the oldest file) to the head. */
bool trail_backlog(const char *prefix, struct trail_position from, uint64_t *bytes,
                   struct error *error);
/* The position that EXTSEQNO and RBA name; refuses an RBA at which no transaction starts. */
bool trail_locate(const char *prefix, uint32_t file, uint32_t rba, struct trail_position *position,
                  struct error *error);
/* Removes the files numbered below `file`, oldest first, but never the head's. */
bool trail_purge(const char *prefix, uint32_t file, struct error *error);
/* Removes all of a trail that has no writer. */
bool trail_delete(const char *prefix, struct error *error);

/* On a disk of the caller's. trail_numbers is trail_list without a look at each file. */
bool trail_numbers(struct disk *disk, const char *prefix, uint32_t **numbers, size_t *count,
                   struct error *error);
bool trail_head_on(struct disk *disk, const char *prefix, struct mark *head, struct error *error);
bool trail_purge_on(struct disk *disk, const char *prefix, uint32_t file, struct error *error);
