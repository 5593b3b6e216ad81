/* The one error type. A function that can fail returns false or NULL and fills the caller's
 * error; each caller on the way up may put its own context in front. */
#pragma once

#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

enum error_code {
    ERROR_NONE,
    ERROR_FAILED,    /* needs an administrator */
    ERROR_USAGE,     /* a wrong command line */
    ERROR_TRANSIENT, /* a lost connection or a busy lock: trying again may work */
    ERROR_NO_SPACE,  /* a full disk: trying again works once there is room */
    ERROR_DAMAGED,   /* stored or received bytes fail their checks */
    ERROR_MISSING,   /* the named file or object does not exist */
};

struct error {
    enum error_code code;
    char state[8]; /* a database's SQLSTATE, or empty */
    char message[1024];
    char hint[768]; /* the remedy, or empty */
};

/* These all return false, so that `return error_set(...)` fails a function. */
bool error_set(struct error *error, enum error_code code, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Takes the code from errno, and appends errno's text. */
bool error_system(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
bool error_hint(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* Puts "context: " before the message. */
bool error_wrap(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* ERROR_FAILED with a message and its remedy, when only the message takes arguments. */
#define error_refuse(error, hint, ...)                                                             \
    (error_set(error, ERROR_FAILED, __VA_ARGS__), error_hint(error, "%s", hint))

#define HINT_NO_SPACE "Free some space on that disk, or make it larger."

bool error_is_retryable(const struct error *error);
/* What goes between the message and the hint on one line. */
const char *error_joint(const struct error *error);

/* Gives a remedy the one form in which all are shown: a capital first, and no closing full stop,
 * so that a command at its end can be copied. error_hint does this by itself. */
void hint_tidy(char *hint);
