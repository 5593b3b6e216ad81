/* The @STR family. Places and lengths count characters of UTF-8. */
#include "dataplane/flow/decimal.h"
#include "dataplane/flow/functions.h"

#include <wchar.h>
#include <wctype.h>

#define TEXT_LIMIT (1024 * MIB)
#define WIDTH_LIMIT 4096
#define NOT_WHOLE "a place or length is not a whole number"
#define TOO_LONG "the text would be longer than 1 GiB"

enum padding {
    PAD_NONE,
    PAD_AFTER,
    PAD_BEFORE,
    PAD_ZEROS,
};

static bool starts_character(char byte) {
    return (byte & 0xc0) != 0x80;
}

static int64_t count_characters(const char *text, size_t size) {
    int64_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += starts_character(text[i]);
    return count;
}

/* The bytes that its first `count` characters take. */
static uint32_t prefix_size(struct datum text, int64_t count) {
    for (uint32_t i = 0; i < text.size; i++)
        if (starts_character(text.text[i]) && count-- <= 0)
            return i;
    return text.size;
}

static struct datum join(struct evaluation *evaluation, const struct datum *pieces, size_t count) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += pieces[i].size;
    if (size > TEXT_LIMIT)
        return datum_invalid(evaluation, TOO_LONG);
    char *text = arena_take(&evaluation->arena, size + 1), *at = text;
    for (size_t i = 0; i < count; i++)
        at = mempcpy(at, pieces[i].text, pieces[i].size);
    return datum_of(text, size, COLUMN_TEXT);
}

FUNCTION(run_concatenate) {
    return join(evaluation, values, call->count);
}

PREPARATION(prepare_pairs) {
    if ((call->count - call->function->least) % 2 == 0)
        return PREPARED;
    error_set(error, ERROR_FAILED, "the last argument lacks its partner");
    return PREPARED_WRONG;
}

FUNCTION(run_concatenate_some) {
    size_t count = call->count / 2;
    struct datum *pieces = arena_take(&evaluation->arena, count * sizeof *pieces);
    for (size_t i = 0; i < count; i++) {
        int64_t length;
        if (!decimal_to_integer(values[2 * i + 1], &length))
            return datum_invalid(evaluation, NOT_WHOLE);
        pieces[i] = datum_of(values[2 * i].text, prefix_size(values[2 * i], length), COLUMN_TEXT);
    }
    return join(evaluation, pieces, count);
}

static struct datum without_trailing_blanks(struct datum text) {
    while (text.size > 0 && text.text[text.size - 1] == ' ')
        text.size--;
    return text;
}

int datum_compare_bytes(struct datum left, struct datum right) {
    if (left.padded || right.padded) {
        left = without_trailing_blanks(left);
        right = without_trailing_blanks(right);
    }
    int order = memcmp(left.text, right.text, MIN(left.size, right.size));
    if (order == 0)
        return (left.size > right.size) - (left.size < right.size);
    return order < 0 ? -1 : 1;
}

FUNCTION(run_compare_text) {
    struct datum left = values[0], right = values[1];
    if (call->count > 2) {
        int64_t length;
        if (!decimal_to_integer(values[2], &length))
            return datum_invalid(evaluation, NOT_WHOLE);
        left.size = prefix_size(left, length);
        right.size = prefix_size(right, length);
    }
    return decimal_from_integer(evaluation, datum_compare_bytes(left, right));
}

FUNCTION(run_equal_text) {
    return datum_truth(datum_compare_bytes(values[0], values[1]) == 0);
}

FUNCTION(run_extract) {
    int64_t first, last;
    if (!decimal_to_integer(values[1], &first) || !decimal_to_integer(values[2], &last))
        return datum_invalid(evaluation, NOT_WHOLE);
    uint32_t start = prefix_size(values[0], first - 1), end = prefix_size(values[0], last);
    return datum_of(values[0].text + start, end > start ? end - start : 0, COLUMN_TEXT);
}

FUNCTION(run_find) {
    int64_t from = 1;
    if (call->count > 2 && !decimal_to_integer(values[2], &from))
        return datum_invalid(evaluation, NOT_WHOLE);
    struct datum text = values[0];
    uint32_t start = prefix_size(text, from - 1);
    const char *found =
        memmem(text.text + start, text.size - start, values[1].text, values[1].size);
    return decimal_from_integer(
        evaluation,
        found != NULL ? count_characters(text.text, (size_t)(found - text.text)) + 1 : 0);
}

FUNCTION(run_length) {
    return decimal_from_integer(evaluation, count_characters(values[0].text, values[0].size));
}

FUNCTION(run_trim) {
    char side = call->function->name[strlen("STR")];
    struct datum text = side == 'L' ? values[0] : without_trailing_blanks(values[0]);
    uint32_t start = 0;
    while (side != 'R' && start < text.size && text.text[start] == ' ')
        start++;
    return datum_of(text.text + start, text.size - start, COLUMN_TEXT);
}

/* Returns the result's size, and writes it if there is an `out`. */
static size_t substitute(const struct datum *values, size_t count, char *out) {
    size_t size = 0;
    for (const char *at = values[0].text, *end = at + values[0].size; at < end;) {
        struct datum old = datum_of(at, 1, COLUMN_TEXT), new = old;
        for (size_t i = 1; i + 1 < count; i += 2) {
            if (values[i].size > 0 && values[i].size <= (size_t)(end - at) &&
                memcmp(at, values[i].text, values[i].size) == 0) {
                old = values[i];
                new = values[i + 1];
                break;
            }
        }
        if (out != NULL)
            memcpy(out + size, new.text, new.size);
        size += new.size;
        at += old.size;
    }
    return size;
}

FUNCTION(run_substitute) {
    size_t size = substitute(values, call->count, NULL);
    if (size > TEXT_LIMIT)
        return datum_invalid(evaluation, TOO_LONG);
    char *text = arena_take(&evaluation->arena, size + 1);
    return datum_of(text, substitute(values, call->count, text), COLUMN_TEXT);
}

/* Converts one character beyond ASCII, or copies a byte that is not UTF-8. */
static void put_upper_character(locale_t unicode, const char **at, const char *end, char **out) {
    locale_t previous = uselocale(unicode);
    mbstate_t state = {};
    wchar_t character;
    size_t left = (size_t)(end - *at), size = mbrtowc(&character, *at, left, &state);
    if (size > left) {
        *(*out)++ = *(*at)++;
    } else {
        *at += size;
        *out += wcrtomb(*out, (wchar_t)towupper((wint_t)character), &state);
    }
    uselocale(previous);
}

FUNCTION(run_upper) {
    /* A capital takes at most half as many bytes again. */
    char *text = arena_take(&evaluation->arena, 2 * (size_t)values[0].size + 1), *out = text;
    for (const char *at = values[0].text, *end = at + values[0].size; at < end;) {
        if ((*at & 0x80) != 0) {
            put_upper_character(evaluation->unicode, &at, end, &out);
        } else {
            *out++ = (char)(*at >= 'a' && *at <= 'z' ? *at - 'a' + 'A' : *at);
            at++;
        }
    }
    return datum_of(text, (size_t)(out - text), COLUMN_TEXT);
}

FUNCTION(run_to_number) {
    return decimal_compute(evaluation, '+', values[0], datum_truth(false));
}

PREPARATION(prepare_pad) {
    static const char *const names[] = {"LEFT", "LEFTSPACE", "RIGHT", "RIGHTZERO"};
    call->selector = argument_choice(&call->arguments[1], names, COUNT_OF(names), error);
    if (call->selector <= PAD_NONE || call->count > 2)
        return call->selector >= 0 ? PREPARED : PREPARED_WRONG;
    error_set(error, ERROR_FAILED, "give it the width to pad to");
    return PREPARED_UNAVAILABLE;
}

FUNCTION(run_pad) {
    struct datum number = run_to_number(evaluation, call, values);
    int64_t width = 0;
    if (call->count > 2 && (!decimal_to_integer(values[2], &width) || width > WIDTH_LIMIT))
        return datum_invalid(evaluation, "the width is not a whole number up to 4096");
    number.type = COLUMN_TEXT;
    if (number.kind != DATUM_VALUE || call->selector == PAD_NONE || width <= number.size)
        return number;
    size_t fill = (size_t)width - number.size;
    char *text = memset(arena_take(&evaluation->arena, (size_t)width),
                        call->selector == PAD_ZEROS ? '0' : ' ', (size_t)width);
    memcpy(call->selector == PAD_AFTER ? text : text + fill, number.text, number.size);
    if (call->selector == PAD_ZEROS && number.text[0] == '-') {
        text[fill] = '0';
        text[0] = '-';
    }
    return datum_of(text, (size_t)width, COLUMN_TEXT);
}
