/* dirchk/GROUP.cpt: magic, version, mark, and a checksum of those. */
#include "control/home/home.h"
#include "dataplane/base/file.h"

#include <errno.h>
#include <unistd.h>
#include <xxhash.h>

#define CHECKPOINT_MAGIC "STRAITCP"
#define CHECKPOINT_VERSION 1

static char *checkpoint_path(const struct home *home, const char *group) {
    return home_path(home, "dirchk/%s.cpt", group);
}

static void encode(struct buffer *out, const struct mark *mark) {
    buffer_put_text(out, CHECKPOINT_MAGIC);
    buffer_put_number(out, CHECKPOINT_VERSION, 4);
    mark_encode(out, mark);
    buffer_put_number(out, XXH3_64bits(out->data, out->size), 8);
}

bool home_read_checkpoint(struct home *home, const char *group, struct mark *mark,
                          struct error *error) {
    *mark = (struct mark){};
    AUTO_FREE char *path = checkpoint_path(home, group);
    AUTO_BUFFER stored = {};
    struct error problem;
    if (!file_read(path, KIB, &stored, &problem)) {
        if (problem.code != ERROR_MISSING)
            *error = problem;
        return problem.code == ERROR_MISSING;
    }
    struct scan scan = scan_over(stored.data, stored.size);
    scan_bytes(&scan, strlen(CHECKPOINT_MAGIC) + 4);
    struct mark found = mark_decode(&scan);
    AUTO_BUFFER expected = {};
    encode(&expected, &found);
    if (stored.size != expected.size || memcmp(stored.data, expected.data, stored.size) != 0) {
        error_set(error, ERROR_DAMAGED, "%s is damaged, or from another version of Strait", path);
        return error_hint(error, "Remove it: the group finds its place from its target.");
    }
    *mark = found;
    return true;
}

bool home_write_checkpoint(struct home *home, const char *group, const struct mark *mark,
                           struct error *error) {
    AUTO_FREE char *path = checkpoint_path(home, group);
    AUTO_BUFFER bytes = {};
    encode(&bytes, mark);
    return file_replace(path, bytes.data, bytes.size, error);
}

bool home_delete_checkpoint(struct home *home, const char *group, struct error *error) {
    AUTO_FREE char *path = checkpoint_path(home, group);
    return unlink(path) == 0 || errno == ENOENT || error_system(error, "cannot remove %s", path);
}
