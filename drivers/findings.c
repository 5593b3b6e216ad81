#include "drivers/driver.h"

#include <stdarg.h>
#include <stdio.h>

void findings_add(struct findings *findings, enum finding_level level, const char *subject,
                  const char *remedy, const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    char *hint = arena_text(&findings->arena, remedy);
    hint_tidy(hint);
    ARRAY_PUSH(findings->items, findings->count) =
        (struct finding){.level = level,
                         .subject = arena_text(&findings->arena, subject),
                         .message = arena_text(&findings->arena, message),
                         .remedy = hint};
}

void findings_add_error(struct findings *findings, const char *subject, const struct error *error) {
    findings_add(findings, FINDING_PROBLEM, subject, error->hint, "%s", error->message);
}

const struct finding *findings_problem(const struct findings *findings) {
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i].level == FINDING_PROBLEM)
            return &findings->items[i];
    return NULL;
}

bool findings_pass(const struct findings *findings, struct error *error) {
    const struct finding *problem = findings_problem(findings);
    return problem == NULL || error_refuse(error, problem->remedy, "%s", problem->message);
}

json_t *findings_encode(const struct findings *findings) {
    json_t *warnings = json_array();
    for (const struct finding *at = findings->items; at < findings->items + findings->count; at++)
        if (at->level == FINDING_WARNING)
            json_array_append_new(warnings,
                                  json_pack("{s:o,s:o}", "message", request_text(at->message),
                                            "remedy", request_text(at->remedy)));
    return warnings;
}

void findings_decode(struct findings *findings, const char *subject, const json_t *warnings) {
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const json_t *warning = json_array_get(warnings, i);
        findings_add(findings, FINDING_WARNING, subject, request_member(warning, "remedy"), "%s",
                     request_member(warning, "message"));
    }
}

void findings_log(const struct findings *findings, enum log_event event) {
    for (size_t i = 0; i < findings->count; i++) {
        struct error warning;
        error_refuse(&warning, findings->items[i].remedy, "%s", findings->items[i].message);
        if (findings->items[i].level == FINDING_WARNING)
            log_failure(LOG_LEVEL_WARNING, event, &warning);
    }
}

void findings_free(struct findings *findings) {
    free(findings->items);
    arena_free(&findings->arena);
    *findings = (struct findings){};
}
