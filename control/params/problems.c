#include "control/params/problems.h"

#include <stdio.h>
#include <string.h>

const char *place_format(struct arena *arena, struct place place) {
    return arena_printf(arena, "%s:%d:%d", place.file, place.line, place.column);
}

bool problems_add_list(struct problems *problems, enum severity severity, struct place place,
                       const char *format, va_list arguments) {
    if (problems->totals[severity]++ >= PROBLEM_LIMIT)
        return false;
    char message[512];
    vsnprintf(message, sizeof message, format, arguments);
    /* A message quotes the file, and must stay one line of plain text. */
    for (char *at = message; *at != '\0'; at++)
        if ((unsigned char)*at < ' ')
            *at = ' ';
    place.file = arena_text(&problems->arena, place.file);
    struct problem *problem = ARENA_PUSH(&problems->arena, problems->items, problems->count);
    *problem = (struct problem){severity, place, arena_text(&problems->arena, message)};
    return false;
}

bool problems_add(struct problems *problems, enum severity severity, struct place place,
                  const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    problems_add_list(problems, severity, place, format, arguments);
    va_end(arguments);
    return false;
}

static int compare(const void *left, const void *right) {
    const struct problem *a = left, *b = right;
    int order = strcmp(a->place.file, b->place.file);
    if (order == 0)
        order = a->place.line - b->place.line;
    if (order == 0)
        order = a->place.column - b->place.column;
    return order != 0 ? order : strcmp(a->message, b->message);
}

void problems_sort(struct problems *problems) {
    if (problems->count > 0)
        qsort(problems->items, problems->count, sizeof *problems->items, compare);
}

void problems_free(struct problems *problems) {
    arena_free(&problems->arena);
    *problems = (struct problems){};
}
