#include "tests/unit/support.h"

#include <errno.h>
#include <ftw.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

void check_ok(bool done, const struct error *error, const char *file, int line) {
    _assert_true(done, done ? "" : error->message, file, line);
}

void check_fails(bool done, const struct error *error, enum error_code code, const char *text,
                 const char *file, int line) {
    _assert_true(!done, "it should have failed", file, line);
    _assert_true(error->code == code && strstr(error->message, text) != NULL, error->message, file,
                 line);
}

int folder_enter(void **state) {
    *state = memory_text("/tmp/strait-unit-XXXXXX");
    return mkdtemp(*state) != NULL ? chdir(*state) : -1;
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
                        struct FTW *place UNUSED) {
    return remove(path);
}

int folder_leave(void **state) {
    AUTO_FREE char *folder = *state;
    return chdir("/") == 0 ? nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS) : -1;
}

bool becomes_readable(int descriptor, int milliseconds) {
    struct pollfd watch = {.fd = descriptor, .events = POLLIN};
    return TEMP_FAILURE_RETRY(poll(&watch, 1, milliseconds)) == 1;
}

uint64_t random_below(uint64_t *seed, uint64_t limit) {
    unsigned short state[3];
    memcpy(state, seed, sizeof state);
    uint64_t number = (uint64_t)nrand48(state) << 31;
    number |= (uint64_t)nrand48(state);
    memcpy(seed, state, sizeof state);
    return number % limit;
}
