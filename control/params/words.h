/* The writing rules of parameter files, for those who write such files or read commands. */
#pragma once

#include "dataplane/base/buffer.h"
#include "dataplane/flow/selection.h"

struct word {
    const char *text;    /* without its quotes */
    const char *written; /* with them, for pattern_parse */
    bool quoted;         /* in any part, so it is no keyword */
    int column;          /* in characters, from 1 */
};

/* Splits a command at blanks and commas. Each parenthesis and semicolon is a word of its own, and
 * comments, a BOM and line ends are dropped. The words are in `arena`. */
bool words_split(struct arena *arena, const char *line, struct word **words, size_t *count,
                 struct error *error);

/* Reads orders, public.ord* or "My".*; no schema means any schema. Fails as ERROR_USAGE. */
bool pattern_parse(struct arena *arena, const char *text, struct table_pattern *pattern,
                   struct error *error);

/* Each appends its argument so that a parameter file reads it back unchanged. None of them can
 * write a line break: check with `quote_is_possible` first. */
void quote_text(struct buffer *out, const char *text); /* a path, password or connection */
void quote_name(struct buffer *out, const char *name); /* a column */
void quote_table(struct buffer *out, const char *schema, const char *name); /* no wildcards */
void quote_pattern(struct buffer *out, const struct table_pattern *pattern);
bool quote_is_possible(const char *text);
