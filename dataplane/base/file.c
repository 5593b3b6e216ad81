#include "dataplane/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

void file_close(const int *descriptor) {
    if (*descriptor >= 0)
        close(*descriptor);
}

bool file_read(const char *path, size_t limit, struct buffer *out, struct error *error) {
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return error_system(error, "cannot open %s", path);
    for (size_t total = 0; total <= limit;) {
        ssize_t got = read(file, buffer_reserve(out, 16 * KIB), 16 * KIB);
        if (got < 0)
            return error_system(error, "cannot read %s", path);
        if (got == 0)
            return true;
        out->size += (size_t)got;
        total += (size_t)got;
    }
    return error_set(error, ERROR_FAILED, "%s is larger than the limit of %zu bytes", path, limit);
}

bool file_write_all(int descriptor, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t wrote = write(descriptor, (const char *)data + done, size - done);
        if (wrote < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(wrote, 0);
    }
    return true;
}

bool file_replace(const char *path, const void *data, size_t size, struct error *error) {
    AUTO_FREE char *draft = memory_printf("%s.new", path);
    AUTO_CLOSE int file = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0 || !file_write_all(file, data, size) || fsync(file) != 0 ||
        rename(draft, path) != 0)
        return error_system(error, "cannot write %s", path);
    AUTO_CLOSE int folder = open(dirname(draft), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || fsync(folder) != 0)
        return error_system(error, "cannot sync the folder of %s", path);
    return true;
}
