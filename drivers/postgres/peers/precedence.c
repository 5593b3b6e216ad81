#include "drivers/postgres/peers/precedence.h"

#include "dataplane/trail/note.h"

void precedence_announce(const struct ledger *ledger, struct script *script) {
    struct value values[] = {value_of_text(ledger->hop.text), value_of_text(ledger->passed.text)};
    script_add_sql(script,
                   "INSERT INTO strait.corrections (node) VALUES ($1::text || ' ' || $2::text)",
                   values, COUNT_OF(values));
    script_add_sql(script, "DELETE FROM strait.corrections", NULL, 0);
}

const char *precedence_announced(const struct record *row) {
    return record_token(row, "correction")[0] == '\0' ? record_token(row, "node") : NULL;
}

bool precedence_is_of_ddl(const struct record *row) {
    return record_token(row, "stamp")[0] == '\0';
}

bool precedence_add_note(struct outlet *outlet, const char *milestone, struct error *error) {
    AUTO_FREE char *words = memory_text(milestone);
    char *position = words;
    const char *source = strsep(&position, " ");
    if (position == NULL)
        return error_set(error, ERROR_DAMAGED, "the source names a malformed position of a peer");
    struct token tokens[] = {{"source", source}, {"position", position}};
    struct record note = note_make(NOTE_AFTER, NULL, tokens, COUNT_OF(tokens));
    return outlet_add(outlet, &note, error);
}

/* $1 is the hop, which may be this database's own Extract, and $2 the position. A Replicat that has
 * applied nothing has no hop yet, and is waited for too. */
static const char laggard_sql[] =
    "SELECT upper(regexp_replace(owner, '^strait_|_[^_]*$', '', 'g')) AS name"
    " FROM strait.checkpoints JOIN strait.peers USING (owner)"
    " WHERE source_hop = $1 AND greatest(source_position COLLATE \"C\", passed) < $2"
    " UNION ALL SELECT 'another Replicat' WHERE NOT EXISTS ("
    "   SELECT FROM strait.peers"
    "   WHERE source_hop = $1 OR left(md5(owner), 8) = right($1, 8))";

bool precedence_find_laggard(struct connection *connection, const struct record *note,
                             struct laggard *laggard, struct error *error) {
    AUTO_RESULT *found =
        connection_query(connection, error, laggard_sql, record_token(note, "source"),
                         record_token(note, "position"));
    text_format(laggard->name, sizeof laggard->name, "%s",
                PQntuples(found) > 0 ? result_text(found, 0, "name") : "");
    return found != NULL;
}
