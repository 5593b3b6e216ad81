/* The first start of an Extract with LATESTWINS ... AFTER, whose source another Extract loads. */
#pragma once

#include "control/workers/worker.h"

/* Waits until that load is complete. */
bool peer_await_load(struct worker *worker, struct error *error);
