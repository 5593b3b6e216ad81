/* PostgreSQL cannot send a row whose text passes 1 GB, and does not say which table it is in. */
#pragma once

#include "drivers/postgres/connection.h"

/* If the stream's error is of that kind, adds the table and a remedy to it. */
void oversize_explain(struct connection *connection, struct error *error);
