#include "control/workers/link/relay.h"

#include "control/workers/link/sifter.h"
#include "dataplane/base/stop.h"

#include <pthread.h>
#include <sys/queue.h>

/* Requests in flight each way. The asking side waits, so only a faulty peer goes past it. */
#define CALL_LIMIT 16

/* Ours, on the asking thread's stack. */
struct question {
    TAILQ_ENTRY(question) others;
    uint64_t number;
    const char *text;
    bool sent, answered;
    struct buffer reply; /* empty if the link was lost */
};

/* The peer's, and owned by its errand while that runs. */
struct answer {
    struct errand *errand;
    struct home *home;
    char *trail;
    char group[GROUP_NAME_SIZE];
    bool upstream;
    uint64_t number;
    struct buffer request;
    char *reply;
};

struct relay {
    struct home *home;
    struct errands *errands;
    char *trail;
    char group[GROUP_NAME_SIZE];
    bool is_pump;
    struct answer *answers[CALL_LIMIT];
    size_t answer_count;
    bool overrun;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    bool connected;
    TAILQ_HEAD(, question) questions;
    size_t question_count;
    uint64_t last_number;
};

struct relay *relay_new(struct home *home, const struct group *group, struct errands *errands) {
    struct relay *relay = memory_zeroed(1, sizeof *relay);
    relay->home = home;
    relay->errands = errands;
    memcpy(relay->group, group->name, sizeof relay->group);
    relay->is_pump = group->kind == GROUP_PUMP;
    relay->trail = memory_text(relay->is_pump ? group->input : group->output);
    pthread_mutex_init(&relay->lock, NULL);
    pthread_cond_init(&relay->changed, NULL);
    TAILQ_INIT(&relay->questions);
    return relay;
}

void relay_free(struct relay *relay) {
    if (relay == NULL)
        return;
    pthread_cond_destroy(&relay->changed);
    pthread_mutex_destroy(&relay->lock);
    free(relay->trail);
    free(relay);
}

static bool check_direction(const json_t *request, bool upstream, struct error *error) {
    const char *prefix = upstream ? "source." : "target.";
    return strncmp(request_name(request), prefix, strlen(prefix)) == 0 ||
           error_set(error, ERROR_FAILED, "the link does not carry the request \"%.64s\" this way",
                     request_name(request));
}

static char *encode(const json_t *value, struct error *error) {
    char *text = json_dumps(value, JSON_COMPACT);
    if (text != NULL && strlen(text) <= LINK_CALL_LIMIT)
        return text;
    free(text);
    error_set(error, ERROR_FAILED, "a request or reply is larger than the link's limit of %zu MiB",
              LINK_CALL_LIMIT / MIB);
    return NULL;
}

static json_t *decode(const struct buffer *text, struct error *error) {
    json_t *value = json_loadb((const char *)text->data, text->size, 0, NULL);
    if (value == NULL)
        channel_violation(error, "a request or reply is not JSON");
    return value;
}

static void await_reply(struct relay *relay, struct question *question) {
    pthread_mutex_lock(&relay->lock);
    while (relay->connected && relay->question_count == CALL_LIMIT)
        pthread_cond_wait(&relay->changed, &relay->lock);
    if (relay->connected) {
        question->number = ++relay->last_number;
        TAILQ_INSERT_TAIL(&relay->questions, question, others);
        relay->question_count++;
        bell_ring(relay->errands->bell);
        while (!question->answered)
            pthread_cond_wait(&relay->changed, &relay->lock);
    }
    pthread_mutex_unlock(&relay->lock);
}

json_t *relay_ask(void *context, json_t *request, struct error *error) {
    struct relay *relay = context;
    if (relay->is_pump && !sifter_pass_offer(relay->home, relay->group, request, error))
        return NULL;
    AUTO_FREE char *text =
        check_direction(request, !relay->is_pump, error) ? encode(request, error) : NULL;
    if (text == NULL)
        return NULL;
    struct question question = {.text = text};
    await_reply(relay, &question);
    AUTO_BUFFER bytes = question.reply;
    if (bytes.size == 0) {
        error_set(error, ERROR_TRANSIENT, "the link to the %s host is down",
                  relay->is_pump ? "target's" : "source's");
        return NULL;
    }
    json_auto_t *envelope = decode(&bytes, error);
    json_t *reply = json_object_get(envelope, "reply");
    if (envelope != NULL && reply == NULL)
        request_decode_error(json_object_get(envelope, "error"), error);
    return json_incref(reply);
}

/* With the lock held. */
static void settle(struct relay *relay, struct question *question) {
    TAILQ_REMOVE(&relay->questions, question, others);
    relay->question_count--;
    question->answered = true;
    pthread_cond_broadcast(&relay->changed);
}

static void on_reply(struct relay *relay, const struct call *call) {
    pthread_mutex_lock(&relay->lock);
    struct question *question = TAILQ_FIRST(&relay->questions);
    while (question != NULL && question->number != call->number)
        question = TAILQ_NEXT(question, others);
    if (question != NULL) {
        buffer_append(&question->reply, call->text, call->size);
        settle(relay, question);
    }
    pthread_mutex_unlock(&relay->lock);
}

static void find_answer(void *context) {
    struct answer *answer = context;
    struct error error = {};
    json_auto_t *request = decode(&answer->request, &error);
    json_auto_t *reply = NULL;
    if (request != NULL && check_direction(request, answer->upstream, &error))
        reply =
            answer->upstream
                ? sifter_ask_upstream(answer->home, answer->group, answer->trail, request, &error)
                : home_ask_downstream(answer->home, answer->trail, request, 0, &error);
    if (reply != NULL &&
        (!answer->upstream || sifter_pass_offer(answer->home, answer->group, reply, &error))) {
        json_auto_t *envelope = json_pack("{s:O}", "reply", reply);
        answer->reply = encode(envelope, &error);
    }
    if (answer->reply == NULL) {
        json_auto_t *envelope = json_pack("{s:o}", "error", request_encode_error(&error));
        answer->reply = encode(envelope, &error);
    }
}

static void answer_free(void *context) {
    struct answer *answer = context;
    buffer_free(&answer->request);
    free(answer->reply);
    free(answer->trail);
    free(answer);
}

void relay_on_call(void *context, const struct call *call) {
    struct relay *relay = context;
    if (call->kind == MESSAGE_REPLY) {
        on_reply(relay, call);
    } else if (relay->answer_count == CALL_LIMIT) {
        relay->overrun = true;
    } else {
        struct answer *answer = memory_zeroed(1, sizeof *answer);
        *answer = (struct answer){.home = relay->home,
                                  .trail = memory_text(relay->trail),
                                  .upstream = relay->is_pump,
                                  .number = call->number};
        memcpy(answer->group, relay->group, sizeof answer->group);
        buffer_append(&answer->request, call->text, call->size);
        answer->errand = errand_start(relay->errands, find_answer, answer);
        relay->answers[relay->answer_count++] = answer;
    }
}

static void send_text(struct channel *channel, enum message_kind kind, uint64_t number,
                      const char *text) {
    channel_send_call(channel, &(struct call){kind, number, text, strlen(text)});
}

void relay_step(struct relay *relay, struct channel *channel) {
    if (relay->overrun)
        stream_lose(channel->stream, "the other end makes too many requests at once");
    for (size_t i = relay->answer_count; i-- > 0;) {
        struct answer *answer = relay->answers[i];
        if (!errand_is_over(&answer->errand))
            continue;
        send_text(channel, MESSAGE_REPLY, answer->number, answer->reply);
        answer_free(answer);
        relay->answers[i] = relay->answers[--relay->answer_count];
    }
    pthread_mutex_lock(&relay->lock);
    relay->connected = true;
    for (struct question *at = TAILQ_FIRST(&relay->questions); at; at = TAILQ_NEXT(at, others)) {
        if (!at->sent)
            send_text(channel, MESSAGE_REQUEST, at->number, at->text);
        at->sent = true;
    }
    pthread_mutex_unlock(&relay->lock);
}

void relay_disconnect(struct relay *relay) {
    while (relay->answer_count > 0)
        errand_abandon(relay->answers[--relay->answer_count]->errand, answer_free);
    relay->overrun = false;
    pthread_mutex_lock(&relay->lock);
    relay->connected = false;
    while (!TAILQ_EMPTY(&relay->questions))
        settle(relay, TAILQ_FIRST(&relay->questions));
    pthread_mutex_unlock(&relay->lock);
}

bool relay_is_answering(const struct relay *relay) {
    return relay->answer_count > 0;
}
