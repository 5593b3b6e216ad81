/* A detailed snapshot in Prometheus's text format. */
#pragma once

#include "dataplane/base/buffer.h"

#include <jansson.h>

void metrics_write(const json_t *snapshot, struct buffer *out);
