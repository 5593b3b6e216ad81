#include "drivers/driver.h"

#include "drivers/postgres/postgres.h"

const struct driver *driver_for(UNUSED const char *connection) {
    return &postgres_driver;
}
