/* The target's part in splitting a table by @RANGE. Its handle is a struct apply. */
#pragma once

#include "dataplane/flow/share.h"

extern const struct share_driver postgres_shares;
