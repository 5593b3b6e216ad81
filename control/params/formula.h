/* Parses the expressions of WHERE, FILTER, COLMAP and TOKENS. */
#pragma once

#include "control/params/phrase.h"
#include "dataplane/flow/expression.h"

#define FORMULA_NESTING_LIMIT 64  /* parentheses and calls inside each other */
#define FORMULA_HEIGHT_LIMIT 1000 /* operators in a row */

/* Reads up to a comma or a closing parenthesis. The tree is in the phrase's arena. */
bool formula_parse(struct phrase *phrase, struct expression *expression);
