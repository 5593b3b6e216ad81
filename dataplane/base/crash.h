/* Named crash points at durability boundaries, for fault tests. */
#pragma once

/* Kills the process with SIGKILL if STRAIT_CRASH_POINTS names a folder that holds a file called
 * `name`. The file is removed first, so the point fires once and the restart gets past it. */
void crash_point(const char *name);
