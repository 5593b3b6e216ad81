#include "drivers/postgres/load/board.h"

#include <unistd.h>

#define QUEUED_ROWS_LIMIT 4

void board_open(struct board *board, const struct capture_job *job, struct source_state *state) {
    *board = (struct board){.job = job,
                            .halt = stop_new(),
                            .bell = bell_new(),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER,
                            .state = *state};
    *state = (struct source_state){};
}

void board_close(struct board *board) {
    parcel_free(board->queue);
    source_state_free(&board->state);
    stop_free(board->halt);
    close(board->bell);
}

void board_halt(struct board *board) {
    pthread_mutex_lock(&board->lock);
    stop_request(board->halt);
    pthread_cond_broadcast(&board->changed);
    pthread_mutex_unlock(&board->lock);
}

void board_fail(struct board *board, const struct error *failure) {
    pthread_mutex_lock(&board->lock);
    if (board->failure.code == ERROR_NONE)
        board->failure = *failure;
    pthread_mutex_unlock(&board->lock);
    bell_ring(board->bell);
}

static bool follows_rows(const struct parcel *parcel) {
    return parcel->kind == PARCEL_ROWS || parcel->kind == PARCEL_END;
}

bool board_post(struct board *board, struct parcel *parcel, bool wait, struct error *error) {
    bool rows = parcel->kind == PARCEL_ROWS, written = !wait;
    parcel->written = wait ? &written : NULL;
    pthread_mutex_lock(&board->lock);
    while (rows && board->queued_rows >= QUEUED_ROWS_LIMIT && !stop_requested(board->halt))
        pthread_cond_wait(&board->changed, &board->lock);
    struct parcel **place = &board->queue;
    while (*place != NULL && (follows_rows(parcel) || !follows_rows(*place)))
        place = &(*place)->next;
    parcel->next = *place;
    *place = parcel;
    board->queued_rows += rows;
    bell_ring(board->bell);
    /* Nothing is collected after a halt, so nothing then touches `written`. */
    while (!written && !stop_requested(board->halt))
        pthread_cond_wait(&board->changed, &board->lock);
    pthread_mutex_unlock(&board->lock);
    return !stop_requested(board->halt) || error_set(error, ERROR_TRANSIENT, "capture has ended");
}

struct parcel *board_collect(struct board *board, bool rows) {
    pthread_mutex_lock(&board->lock);
    struct parcel *parcel = board->queue;
    if (parcel != NULL && (rows || parcel->kind != PARCEL_ROWS)) {
        board->queue = parcel->next;
        board->queued_rows -= parcel->kind == PARCEL_ROWS;
        parcel->next = NULL;
    } else {
        parcel = NULL;
    }
    pthread_mutex_unlock(&board->lock);
    return parcel;
}

void board_written(struct board *board, bool *written) {
    pthread_mutex_lock(&board->lock);
    if (written != NULL)
        *written = true;
    pthread_cond_broadcast(&board->changed);
    pthread_mutex_unlock(&board->lock);
}

struct pending_load *board_find(struct board *board, Oid oid) {
    for (size_t i = 0; i < board->state.load_count; i++)
        if (board->state.loads[i].oid == oid)
            return &board->state.loads[i];
    return NULL;
}

bool board_save(struct board *board, struct error *error) {
    return source_state_write(board->job->state_path, &board->state, error);
}

bool board_is_current(struct board *board, Oid oid, uint64_t attempt) {
    pthread_mutex_lock(&board->lock);
    const struct pending_load *load = board_find(board, oid);
    bool current = load != NULL && load->attempt == attempt && !load->ended;
    pthread_mutex_unlock(&board->lock);
    return current;
}

size_t board_parallelism(const struct board *board) {
    return (size_t)counters_setting(board->job->counters, SETTING_READERS,
                                    board->job->load.parallelism);
}
