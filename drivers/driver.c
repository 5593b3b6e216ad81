#include "drivers/driver.h"

#include "drivers/jsonl/jsonl.h"
#include "drivers/postgres/postgres.h"

const struct driver *driver_for(const char *connection) {
    return strncmp(connection, JSONL_SCHEME, strlen(JSONL_SCHEME)) == 0 ? &jsonl_driver
                                                                        : &postgres_driver;
}
