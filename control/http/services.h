/* What runs inside a Manager for its operators: HTTP, alerts, and the word to systemd. */
#pragma once

#include "control/manager/manager.h"

extern const struct manager_services operator_services;
