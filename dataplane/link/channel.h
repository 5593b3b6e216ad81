/* The pump protocol's messages over a stream; docs/link.md has the layout. Every message is read
 * as soon as it arrives, and frames are bounded by credit, so nothing can block a request. */
#pragma once

#include "dataplane/base/counters.h"
#include "dataplane/link/stream.h"
#include "dataplane/trail/frame.h"

#define LINK_PROTOCOL_VERSION 1
/* How many bytes of frames a pump may have sent that the collector's writer has not taken. */
#define LINK_WINDOW (16 * MIB)
/* Of the JSON text of a request or reply. */
#define LINK_CALL_LIMIT (17 * MIB)
#define LINK_NAME_SIZE 256

enum message_kind {
    MESSAGE_HELLO = 1,    /* from the pump, first */
    MESSAGE_WELCOME = 2,  /* from the collector, first */
    MESSAGE_REFUSAL = 3,  /* from the collector, last */
    MESSAGE_FRAME = 4,    /* from the pump */
    MESSAGE_RECEIPT = 5,  /* from the collector: what is durable, and more credit */
    MESSAGE_PROGRESS = 6, /* from the collector */
    MESSAGE_REQUEST = 7,  /* from either */
    MESSAGE_REPLY = 8,    /* from either */
};

#define MESSAGE_BIT(kind) (1u << (kind))
#define MESSAGE_CALLS (MESSAGE_BIT(MESSAGE_REQUEST) | MESSAGE_BIT(MESSAGE_REPLY))

struct hello {
    char sender[LINK_NAME_SIZE]; /* tells a pump that has come back from a second one */
    char trail[LINK_NAME_SIZE];  /* the remote trail, as the pump's parameters spell it */
    uint64_t identity;           /* of the pump's trail, or 0 while that is empty */
    uint32_t oldest_file;        /* that the pump could send again */
};

struct welcome {
    struct mark end;     /* the next frame must follow this; identity 0 if the trail is empty */
    struct mark durable; /* at or before `end` */
    uint32_t first_file; /* if the trail is empty: the first file that its readers need */
};

struct receipt {
    struct mark durable;
    uint64_t taken; /* bytes of this connection's frames that have left the window */
};

/* A request or a reply. The text is opaque here, and valid only during the call. */
struct call {
    enum message_kind kind;
    uint64_t number; /* chosen by the asker, and repeated in the reply */
    const char *text;
    size_t size;
};

typedef void call_handler(void *context, const struct call *call);

struct message {
    enum message_kind kind;
    struct scan body; /* valid until the next channel_next */
};

struct channel {
    struct stream *stream;
    size_t taken; /* bytes of the stream's input that are dealt with */
    call_handler *on_call;
    void *context;
};

enum channel_step {
    CHANNEL_FAILED, /* also when the stream has closed and all of its input is read */
    CHANNEL_DRY,
    CHANNEL_READ,
};

/* Gives the next message, and passes calls to `on_call` on the way. A kind that is not among
 * `expected`, or a size past its kind's limit, fails at the header. */
enum channel_step channel_next(struct channel *channel, unsigned expected, struct message *message,
                               struct error *error);
/* Gives the stream back to its transport, after telling the peer `refusal` unless that is NULL. */
void channel_close(struct channel *channel, const struct error *refusal);

void channel_send_hello(struct channel *channel, const struct hello *hello);
void channel_send_welcome(struct channel *channel, const struct welcome *welcome);
void channel_send_frame(struct channel *channel, const struct frame *frame);
void channel_send_receipt(struct channel *channel, const struct receipt *receipt);
void channel_send_progress(struct channel *channel, const struct progress *progress);
void channel_send_call(struct channel *channel, const struct call *call);

bool message_read_hello(struct scan body, struct hello *hello, struct error *error);
bool message_read_welcome(struct scan body, struct welcome *welcome, struct error *error);
bool message_read_receipt(struct scan body, struct receipt *receipt, struct error *error);
bool message_read_progress(struct scan body, struct progress *progress, struct error *error);
/* Returns false, with the peer's error. */
bool message_read_refusal(struct scan body, struct error *error);
/* Returns false, with an error that blames the peer. */
bool channel_violation(struct error *error, const char *what);

/* Adds a frame that has crossed the link to a group's counters, which may be NULL. */
void channel_count_frame(struct counters *counters, const struct frame *frame);
