/* Splices INCLUDE and OBEY files into a parameter file's lexemes, and expands its macros. */
#pragma once

#include "control/params/lexer.h"

#define PARAMS_INCLUDE_LIMIT 1000 /* files in all */
#define PARAMS_DEPTH_LIMIT 16     /* includes and macro calls inside each other */
#define PARAMS_MACRO_PARAMETER_LIMIT 99

/* Everything in the result is in `arena`. Included paths start at `home`, or else beside the file
 * that names them; with a NULL home they are refused. Past a limit, the result is empty. */
struct lexemes expand_file(struct arena *arena, const char *home, const char *path,
                           const char *text, size_t size, struct problems *problems);
