/* A target that writes change events, in Debezium's envelope, to rolling files of JSON lines. */
#pragma once

#include "drivers/apply.h"

extern const struct driver jsonl_driver;
extern const struct apply_driver jsonl_apply;
