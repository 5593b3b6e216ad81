/* Walks one trail file record by record, for looking at. Unlike a reader, it needs no other file,
 * and goes on past damage. It stops at the trail's head, if the file has one beside it. */
#pragma once

#include "dataplane/trail/decoder.h"

enum walk_step {
    WALK_END,
    WALK_RECORD,  /* any but BEGIN and COMMIT; each row of a load comes alone, in `after` */
    WALK_TABLES,  /* new definitions are in force */
    WALK_DAMAGED, /* something was skipped, and `damage` says what */
};

struct walk {
    /* For the caller to read. All of it is valid until the next call. */
    char *path, *prefix; /* `prefix` is NULL if the name does not end in a file's number */
    uint32_t number;
    struct frame_header frame;
    struct file_header header; /* identity 0 if it could not be read */
    struct frame_header first_frame;
    struct record record;
    const struct transaction *transaction; /* NULL if its start was not seen */
    uint32_t rba;                          /* of the transaction, or of the part in this frame */
    uint64_t sequence;                     /* of the record in the transaction, from 1 */
    uint64_t transactions;                 /* how many have begun since walk_open */
    struct error damage;
    struct trail_decoder *decoder;
    struct catalog *catalog;

    int file;
    uint32_t offset, start, index; /* of the next frame; the least RBA wanted; commits in `frame` */
    uint32_t synced;               /* what the head promises of this file, or UINT32_MAX */
    struct mark mark;              /* identity 0 after damage */
    struct buffer bytes, values;
    struct scan rows;
    struct arena arena;
    bool decoding;
};

struct walk *walk_new(void);
void walk_free(struct walk *walk);

/* Opens a file, or a trail's first file by its prefix; `*whole_trail` says which it was. */
bool walk_open(struct walk *walk, const char *path, bool *whole_trail, struct error *error);
/* Moves on to the next file that exists; ERROR_MISSING if none does. A gap shows as damage. */
bool walk_next_file(struct walk *walk, struct error *error);
/* After WALK_END: the same, unless this file turns out to have grown. */
bool walk_advance(struct walk *walk, struct error *error);
/* The next record is the first at or after this RBA. */
void walk_seek(struct walk *walk, uint32_t rba);
enum walk_step walk_next(struct walk *walk);
uint32_t walk_file_size(const struct walk *walk);
/* After WALK_END in the last file, blocks until the trail has grown. */
bool walk_wait(struct walk *walk, struct error *error);
