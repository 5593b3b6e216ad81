/* pg_dump's custom format, versions 1.14 (PostgreSQL 12) to 1.16 (17 and 18). */
#include "drivers/postgres/load/dump.h"

#define FORMAT_OLDEST 14
#define FORMAT_NEWEST 16

struct archive {
    struct scan scan;
    struct arena *arena;
    unsigned minor;
    size_t integer_size, offset_size;
};

static int64_t read_integer(struct archive *archive) {
    bool negative = scan_byte(&archive->scan) != 0;
    int64_t magnitude = (int64_t)scan_number(&archive->scan, archive->integer_size);
    return negative ? -magnitude : magnitude;
}

static const char *read_text(struct archive *archive) {
    int64_t size = read_integer(archive);
    const uint8_t *bytes = size > 0 ? scan_bytes(&archive->scan, (size_t)size) : NULL;
    return bytes != NULL ? arena_copy(archive->arena, bytes, (size_t)size) : "";
}

static void skip_texts(struct archive *archive, int count) {
    while (count-- > 0)
        read_text(archive);
}

static void read_entry(struct archive *archive, struct dump_entry *entry) {
    entry->id = (int)read_integer(archive);
    read_integer(archive);  /* has data */
    skip_texts(archive, 1); /* catalog */
    entry->oid = (Oid)strtoul(read_text(archive), NULL, 10);
    entry->name = read_text(archive);
    entry->kind = read_text(archive);
    entry->section = (enum dump_section)read_integer(archive);
    entry->create = read_text(archive);
    entry->drop = read_text(archive);
    skip_texts(archive, 1); /* COPY statement */
    entry->schema = read_text(archive);
    skip_texts(archive, 2); /* tablespace, access method */
    if (archive->minor >= 16)
        read_integer(archive); /* relkind */
    entry->owner = read_text(archive);
    skip_texts(archive, 1); /* has OIDs */
    for (const char *id; (id = read_text(archive))[0] != '\0';)
        *(int *)ARENA_PUSH(archive->arena, entry->dependencies, entry->dependency_count) =
            (int)strtol(id, NULL, 10);
    scan_bytes(&archive->scan, 1 + archive->offset_size);
}

bool dump_parse(struct scan scan, struct dump *dump, struct error *error) {
    const uint8_t *magic = scan_bytes(&scan, 6);
    struct archive archive = {.arena = &dump->arena, .minor = scan_byte(&scan)};
    scan_byte(&scan); /* revision */
    archive.integer_size = scan_byte(&scan);
    archive.offset_size = scan_byte(&scan);
    scan_byte(&scan); /* format */
    archive.scan = scan;
    if (scan.failed || memcmp(magic, "PGDMP\1", 6) != 0 || archive.minor < FORMAT_OLDEST ||
        archive.minor > FORMAT_NEWEST || archive.integer_size != 4)
        return error_refuse(error, "put the pg_dump of PostgreSQL 14 to 18 first on PATH",
                            "pg_dump wrote an archive in a format that Strait does not know");
    if (archive.minor >= 15)
        scan_byte(&archive.scan); /* compression method */
    else
        read_integer(&archive); /* compression level */
    for (int i = 0; i < 7; i++)
        read_integer(&archive); /* time */
    skip_texts(&archive, 3);    /* database, and both versions */

    for (int64_t left = read_integer(&archive); left > 0 && !archive.scan.failed; left--) {
        struct dump_entry entry = {};
        read_entry(&archive, &entry);
        ARRAY_PUSH(dump->entries, dump->count) = entry;
    }
    return !archive.scan.failed || error_set(error, ERROR_DAMAGED, "pg_dump's output is cut short");
}

void dump_free(struct dump *dump) {
    free(dump->entries);
    arena_free(&dump->arena);
    *dump = (struct dump){};
}
