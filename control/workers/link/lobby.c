#include "control/workers/link/lobby.h"

#include "control/workers/link/collector_task.h"
#include "dataplane/base/log.h"

#include <fnmatch.h>

static void log_refusal(struct lobby *lobby, const struct address *peer, struct error *cause) {
    int64_t now = clock_steady();
    if (now < lobby->log_time) {
        lobby->unlogged++;
        return;
    }
    if (lobby->unlogged > 0)
        error_wrap(cause, "refused %u more peers, and then %s", lobby->unlogged,
                   address_host(peer).text);
    else
        error_wrap(cause, "refused the peer at %s", address_host(peer).text);
    log_failure(LOG_LEVEL_WARNING, EVENT_LINK, cause);
    lobby->log_time = now + SECOND;
    lobby->unlogged = 0;
}

/* GoldenGate calls the collector SERVER. A pump has no user, so a rule that names one is for
 * something else. */
static bool applies(const struct access_rule *rule, const struct address *peer) {
    return (fnmatch(rule->program, "SERVER", FNM_CASEFOLD) == 0 ||
            fnmatch(rule->program, "COLLECTOR", FNM_CASEFOLD) == 0) &&
           strcmp(rule->user, "*") == 0 && address_matches(peer, rule->address);
}

/* The first rule of the highest priority decides; PRI 1 is the highest, and none is the lowest. */
static bool is_allowed(const struct manager_config *manager, const struct address *peer) {
    const struct access_rule *chosen = NULL;
    for (size_t i = 0; i < manager->access_count; i++) {
        const struct access_rule *rule = &manager->access[i];
        bool outranks =
            chosen == NULL ||
            (rule->priority != 0 && (chosen->priority == 0 || rule->priority < chosen->priority));
        if (outranks && applies(rule, peer))
            chosen = rule;
    }
    return chosen == NULL || !chosen->deny;
}

static void turn_away(struct lobby *lobby, struct channel *channel, struct error *cause) {
    struct address peer = channel->stream->peer;
    channel_close(channel, cause);
    log_refusal(lobby, &peer, cause);
}

bool lobby_admit(void *context, struct stream *stream) {
    struct lobby *lobby = context;
    struct error cause;
    if (stop_requested(lobby->link->stop))
        return false;
    if (!is_allowed(lobby->manager, &stream->peer)) {
        error_set(&cause, ERROR_FAILED, "an ACCESSRULE denies its address");
        log_refusal(lobby, &stream->peer, &cause);
        return false;
    }
    if (lobby->count == LOBBY_LIMIT) {
        error_set(&cause, ERROR_TRANSIENT, "too many peers are connecting at once");
        turn_away(lobby, &lobby->visitors[0].channel, &cause);
        memmove(lobby->visitors, lobby->visitors + 1, --lobby->count * sizeof(struct visitor));
    }
    lobby->visitors[lobby->count++] =
        (struct visitor){.channel = {.stream = stream}, .deadline = clock_steady() + LOBBY_TIME};
    return true;
}

/* False once the visitor has left the lobby. */
static bool attend(struct lobby *lobby, struct visitor *visitor, int64_t now) {
    struct channel *channel = &visitor->channel;
    struct address peer = channel->stream->peer;
    struct message message;
    struct hello hello;
    struct error cause;
    enum channel_step step = channel_next(channel, MESSAGE_BIT(MESSAGE_HELLO), &message, &cause);
    if (stop_requested(lobby->link->stop)) {
        channel_close(channel, NULL);
    } else if (step == CHANNEL_DRY && now < visitor->deadline) {
        return true;
    } else if (step == CHANNEL_DRY) {
        error_set(&cause, ERROR_TRANSIENT, "it has not named a trail in time");
        turn_away(lobby, channel, &cause);
    } else if (step == CHANNEL_FAILED || !message_read_hello(message.body, &hello, &cause)) {
        turn_away(lobby, channel, &cause);
    } else if (!collector_task_receive(lobby->link, *channel, &hello, &cause)) {
        log_refusal(lobby, &peer, &cause);
    }
    return false;
}

void lobby_step(struct lobby *lobby, int64_t now) {
    size_t kept = 0;
    for (size_t i = 0; i < lobby->count; i++)
        if (attend(lobby, &lobby->visitors[i], now))
            lobby->visitors[kept++] = lobby->visitors[i];
    lobby->count = kept;
}

void lobby_wait(const struct lobby *lobby, struct waiter *waiter) {
    if (lobby->count > 0)
        waiter_until(waiter, lobby->visitors[0].deadline);
}
