#include "drivers/postgres/cutover/offer.h"

#include "drivers/postgres/apply/check.h"
#include "drivers/postgres/capture/check.h"
#include "drivers/postgres/identity.h"

json_t *offer_make(const struct step *step, struct error *error) {
    struct table_rule rule = {.source = {request_member(step->arguments, "schema"),
                                         request_member(step->arguments, "table")}};
    struct selection asked = {.rules = &rule, .rule_count = 1};
    AUTO_TABLES tables = {};
    CLEANUP(findings_free) struct findings findings = {};
    if (!source_tables_list(step->connection, step->endpoint, &tables, error))
        return NULL;
    for (struct source_table *item = tables.items; item < tables.items + tables.count; item++) {
        item->selected = item->copied = !item->selected && selection_takes(&asked, &item->table);
        if (item->selected)
            source_check_table(item, PQuser(step->connection->pg), true, &findings);
    }
    AUTO_FREE char *manifest =
        findings_pass(&findings, error) ? source_manifest(step->connection, &tables, error) : NULL;
    return manifest != NULL ? json_pack("{s:o, s:o}", "manifest", request_text(manifest),
                                        "warnings", findings_encode(&findings))
                            : NULL;
}

json_t *offer_accept(const struct step *step, struct error *error) {
    CLEANUP(findings_free) struct findings findings = {};
    findings_decode(&findings, "source", json_object_get(step->arguments, "warnings"));
    if (!target_check(step->endpoint, request_member(step->arguments, "manifest"), &findings,
                      error) ||
        !findings_pass(&findings, error))
        return NULL;
    return json_pack("{s:o}", "warnings", findings_encode(&findings));
}

json_t *offer_tidy(const struct step *step, struct error *error) {
    return step_done(identity_restore(step->connection, 0, error));
}
