/* The checks of a first start, for tables that are added to a running Extract. */
#pragma once

#include "drivers/postgres/cutover/step.h"

step_function offer_make, offer_accept, offer_tidy;
