/* What is wrong with a parameter file, and where. A zeroed struct problems is empty. */
#pragma once

#include "dataplane/base/arena.h"

#include <stdarg.h>

#define PROBLEM_LIMIT 1000

/* Lines and columns count from 1; a column is a character. */
struct place {
    const char *file;
    int line, column;
};

/* file:line:column */
const char *place_format(struct arena *arena, struct place place);

enum severity {
    SEVERITY_NOTICE,  /* accepted, and nothing needs doing */
    SEVERITY_WARNING, /* well written, but a group refuses to start on it */
    SEVERITY_ERROR,
};

struct problem {
    enum severity severity;
    struct place place;
    const char *message;
};

struct problems {
    struct arena arena;
    struct problem *items;
    size_t count;
    size_t totals[SEVERITY_ERROR + 1]; /* with those past PROBLEM_LIMIT of a severity, not kept */
};

/* These return false, so that `return problems_add(...)` fails a function. */
bool problems_add(struct problems *problems, enum severity severity, struct place place,
                  const char *format, ...) PRINTF_LIKE(4, 5);
bool problems_add_list(struct problems *problems, enum severity severity, struct place place,
                       const char *format, va_list arguments) PRINTF_LIKE(4, 0);
/* Orders them by file and place. */
void problems_sort(struct problems *problems);
void problems_free(struct problems *problems);
