#include "dataplane/base/error.h"

#include "dataplane/base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(char *text, size_t capacity, const char *more) {
    size_t used = strlen(text);
    text_format(text + used, capacity - used, ": %s", more);
}

static void fill(struct error *error, enum error_code code, const char *format, va_list arguments) {
    /* The arguments may point into the error itself. */
    struct error fresh = {.code = code};
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    *error = fresh;
}

bool error_set(struct error *error, enum error_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fill(error, code, format, arguments);
    va_end(arguments);
    return false;
}

static enum error_code code_of(int number) {
    switch (number) {
    case ENOSPC:
    case EDQUOT:
        return ERROR_NO_SPACE;
    case ENOENT:
        return ERROR_MISSING;
    case ECONNREFUSED:
    case ECONNRESET:
    case EHOSTUNREACH:
    case ENETUNREACH:
    case EPIPE:
    case ETIMEDOUT:
        return ERROR_TRANSIENT;
    default:
        return ERROR_FAILED;
    }
}

bool error_system(struct error *error, const char *format, ...) {
    int number = errno;
    va_list arguments;
    va_start(arguments, format);
    fill(error, code_of(number), format, arguments);
    va_end(arguments);
    char text[128];
    append(error->message, sizeof error->message, strerror_r(number, text, sizeof text));
    return error->code == ERROR_NO_SPACE && error_hint(error, HINT_NO_SPACE);
}

bool error_hint(struct error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->hint, sizeof error->hint, format, arguments);
    va_end(arguments);
    hint_tidy(error->hint);
    return false;
}

void hint_tidy(char *hint) {
    /* A first word with more than letters in it is some program's or setting's name. */
    size_t letters = strspn(hint, "abcdefghijklmnopqrstuvwxyz"), length = strlen(hint);
    if (letters > 0 && strchr(" ,:", hint[letters]) != NULL)
        hint[0] = (char)toupper((unsigned char)hint[0]);
    if (length > 1 && hint[length - 1] == '.' && hint[length - 2] != '.')
        hint[length - 1] = '\0';
}

bool error_wrap(struct error *error, const char *format, ...) {
    char message[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    append(message, sizeof message, error->message);
    memcpy(error->message, message, sizeof message);
    return false;
}

const char *error_joint(const struct error *error) {
    if (error->hint[0] == '\0')
        return "";
    size_t length = strlen(error->message);
    return length > 0 && strchr(".?!", error->message[length - 1]) != NULL ? " Hint: " : ". Hint: ";
}

bool error_is_retryable(const struct error *error) {
    return error->code == ERROR_TRANSIENT || error->code == ERROR_NO_SPACE;
}
