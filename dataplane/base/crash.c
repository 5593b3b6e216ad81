#include "dataplane/base/crash.h"

#include "dataplane/base/memory.h"

#include <signal.h>
#include <unistd.h>

void crash_point(const char *name) {
    const char *folder = secure_getenv("STRAIT_CRASH_POINTS");
    if (folder == NULL)
        return;
    AUTO_FREE char *path = memory_printf("%s/%s", folder, name);
    if (unlink(path) == 0)
        kill(getpid(), SIGKILL);
}
