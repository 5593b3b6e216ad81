/* What the parts of `strait cutover`, `add` and `drop` share. */
#pragma once

#include "control/home/stretch.h"
#include "drivers/cutover.h"

#include <stdio.h>

#define CUTOVER_FORMAT_VERSION 1

/* A home's one way from a source to a target. It must stay in place while it is open. */
struct course {
    struct group reader, writer; /* of the trail; either may stand for the other host */
    struct stretch stretch;
    struct passage passage;
};

/* Refuses a home that has several. */
bool course_open(struct home *home, struct course *course, struct error *error);
/* Keeps these commands from running side by side. Returns a descriptor to close, or -1. */
int course_lock(struct home *home, struct error *error);
/* Takes a step in this process, with the login of one of the home's groups. */
json_t *course_take_step(struct home *home, const struct group *group, const char *step,
                         json_t *arguments, struct error *error);
/* Starts a stopped group, through the Manager if there is one, and waits until it is at work. */
bool course_start_group(struct home *home, const char *name, struct error *error);

/* Prints a line that may hold a database's names. */
#define say(stream, ...) say_owned(stream, memory_printf(__VA_ARGS__))
void say_owned(FILE *stream, char *line);
void say_json(const json_t *report);

/* `strait cutover --source-lost`. */
bool promotion_run(struct course *course, int64_t margin, bool json, struct error *error);
