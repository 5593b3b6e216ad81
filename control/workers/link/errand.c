#include "control/workers/link/errand.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/memory.h"
#include "dataplane/base/stop.h"

#include <pthread.h>
#include <unistd.h>

struct errand {
    struct errands *errands;
    errand_work *work, *discard;
    void *context;
    /* Set by whichever of the thread and an abandoning loop lets go first; the other frees. Setting
     * it releases that side's writes, and finding it set acquires them. */
    atomic_bool let_go;
};

static void let_go(struct errand *errand) {
    if (!atomic_exchange(&errand->let_go, true))
        return;
    errand->discard(errand->context);
    free(errand);
}

static void *run(void *context) {
    struct errand *errand = context;
    struct errands *errands = errand->errands;
    sched_setaffinity(0, sizeof errands->cpus, &errands->cpus);
    errand->work(errand->context);
    let_go(errand);
    bell_ring(errands->bell);
    errands->running--;
    return NULL;
}

struct errand *errand_start(struct errands *errands, errand_work *work, void *context) {
    struct errand *errand = memory_zeroed(1, sizeof *errand);
    *errand = (struct errand){.errands = errands, .work = work, .context = context};
    errands->running++;
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, errand) != 0)
        abort(); /* as when memory runs out */
    pthread_detach(thread);
    return errand;
}

bool errand_is_over(struct errand **errand) {
    if (*errand != NULL && !(*errand)->let_go)
        return false;
    free(*errand);
    *errand = NULL;
    return true;
}

bool errands_await(struct errands *errands) {
    for (int64_t end = clock_steady() + SECOND; errands->running > 0 && clock_steady() < end;)
        usleep(MILLISECOND);
    return errands->running == 0;
}

void errand_abandon(struct errand *errand, errand_work *discard) {
    errand->discard = discard;
    let_go(errand);
}
