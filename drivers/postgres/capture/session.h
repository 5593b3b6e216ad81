/* Capture from PostgreSQL: one connection's worth of it, from its checks to its last message. */
#pragma once

#include "drivers/capture.h"

extern const struct capture_driver postgres_capture;
