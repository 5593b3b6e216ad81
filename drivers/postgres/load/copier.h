/* A thread that reads tables for loads, each under a snapshot of its own. */
#pragma once

/* Takes a struct board, and runs until it is halted. */
void *copier_run(void *context);
