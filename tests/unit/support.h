/* What every unit test needs: cmocka, assertions on errors, scratch folders and seeded numbers. */
#pragma once

#include "dataplane/base/memory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

/* Fails the test with the error's message unless `done` is true. */
#define assert_ok(done, error) check_ok((done), error, __FILE__, __LINE__)
/* `done` must be false, and the error must have that code and hold `text` in its message. */
#define assert_fails(done, error, code, text)                                                      \
    check_fails((done), error, code, text, __FILE__, __LINE__)

void check_ok(bool done, const struct error *error, const char *file, int line);
void check_fails(bool done, const struct error *error, enum error_code code, const char *text,
                 const char *file, int line);

/* A test that runs in an empty current folder, which is removed afterwards. */
#define folder_test(test) cmocka_unit_test_setup_teardown(test, folder_enter, folder_leave)
int folder_enter(void **state);
int folder_leave(void **state);

/* Whether the descriptor is readable within that many milliseconds. */
bool becomes_readable(int descriptor, int milliseconds);
/* The next number below `limit` from the sequence that `*seed` determines. */
uint64_t random_below(uint64_t *seed, uint64_t limit);
