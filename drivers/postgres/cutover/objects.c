#include "drivers/postgres/cutover/objects.h"

#include "drivers/postgres/cutover/fence.h"
#include "drivers/postgres/schema.h"
#include "drivers/postgres/sql.h"

#define PAGE_LIMIT "20000"
/* The target locks each object that it makes until the commit. */
#define PIECE_COUNT_LIMIT 500

static const char definition[] =
    "CREATE TABLE strait.objects (instance text, object oid, stamp text NOT NULL,"
    " PRIMARY KEY (instance, object))";

/* Every write gives a page a new xmin. A user who may not read the pages has to hash the bytes. */
static const char stamp_of_pages[] =
    "(SELECT count(*) || ' ' || sum(hashint8extended(p.xmin::text::int8, pageno))"
    "   FROM pg_largeobject p WHERE loid = m.oid)";
static const char stamp_of_bytes[] = "md5(lo_get(m.oid))";

static const char list_sql[] =
    "SELECT json_build_object('after', $1::oid::int8, 'last', max(oid)::int8,"
    "  'complete', count(*) < " PAGE_LIMIT
    ", 'stamps', coalesce(json_object_agg(oid, stamp), '{}'))"
    " FROM (SELECT m.oid, md5(concat_ws(' ', m.xmin, obj_description(m.oid, 'pg_largeobject'), %s))"
    "         AS stamp FROM pg_largeobject_metadata m WHERE m.oid > $1::oid"
    "       ORDER BY m.oid LIMIT " PAGE_LIMIT ") AS page";

/* $1 is the instance, and $2 a page. */
static const char prune_sql[] =
    "WITH gone AS (DELETE FROM strait.objects WHERE instance = $1"
    "   AND object > ($2::jsonb ->> 'after')::oid AND NOT $2 -> 'stamps' ? object::text"
    "   AND (($2 -> 'complete')::boolean OR object < ($2 ->> 'last')::oid) RETURNING object)"
    " SELECT 'SELECT lo_unlink(' || object || ')' FROM gone"
    " JOIN pg_largeobject_metadata m ON m.oid = object";

static const char compare_sql[] =
    "SELECT json_build_object('wanted', coalesce(json_agg(key::int8 ORDER BY key::int8), '[]'),"
    "  'taken', min(key) FILTER (WHERE o.object IS NULL AND m.oid IS NOT NULL))"
    " FROM json_each_text($2::json -> 'stamps')"
    " LEFT JOIN strait.objects o ON o.instance = $1 AND o.object = key::oid"
    " LEFT JOIN pg_largeobject_metadata m ON m.oid = key::oid"
    " WHERE o.stamp IS DISTINCT FROM value OR m.oid IS NULL";

/* Reads up to $2 bytes, from "offset" in the first of "oids". The reply says how many objects are
 * done, where the next read starts, and where each piece lies in the data. 262144 is INV_READ. */
static const char read_sql[] =
    "WITH asked AS MATERIALIZED (SELECT place, m.*, start, greatest(0, CASE WHEN m.oid IS NOT NULL"
    "    THEN lo_lseek64(lo_open(m.oid, 262144), 0, 2) END - start) AS size"
    "  FROM json_array_elements_text($1::json -> 'oids') WITH ORDINALITY AS a (object, place)"
    "  LEFT JOIN pg_largeobject_metadata m ON m.oid = object::oid,"
    "  LATERAL (SELECT CASE place WHEN 1 THEN ($1 ->> 'offset')::int8 ELSE 0 END) AS s (start)),"
    " fitted AS (SELECT *, $2 - sum(size) OVER (ORDER BY place) + size AS room FROM asked)"
    " SELECT json_build_object('done', count(*) FILTER (WHERE size <= room),"
    "  'offset', max(start + room::int8) FILTER (WHERE size > room),"
    "  'pieces', json_agg(json_build_object('oid', oid::int8, 'offset', start, 'last', size <= room,"
    "    'at', $2 - room + 1, 'size', least(size, room),"
    "    'owner', pg_get_userbyid(lomowner), 'comment', obj_description(oid, 'pg_largeobject'),"
    "    'grants', (SELECT json_agg(json_build_object('privilege', privilege_type,"
    "        'role', pg_get_userbyid(grantee), 'public', grantee = 0, 'grantable', is_grantable))"
    "      FROM aclexplode(lomacl) WHERE grantee <> lomowner))) FILTER (WHERE oid IS NOT NULL)),"
    "  encode(string_agg(lo_get(oid, start, least(size, room)::int), '' ORDER BY place), 'base64')"
    " FROM fitted WHERE room > 0";

#define PIECES                                                                                     \
    " json_to_recordset($1::json -> 'pieces') AS p (oid oid, \"offset\" int8, at int, size int,"   \
    "   stamp text, owner text, comment text, grants json)"

static const char *const renew_sql[] = {
    "SELECT lo_unlink(oid) FROM" PIECES
    " JOIN pg_largeobject_metadata USING (oid) WHERE p.offset = 0",
    "SELECT lo_create(oid) FROM" PIECES " WHERE p.offset = 0",
};

static const char put_sql[] =
    "SELECT lo_put(oid, p.offset, substr((SELECT decode($2, 'base64')), at, size)) FROM" PIECES;

/* Only an object's last piece has a stamp. */
static const char stamp_sql[] =
    "INSERT INTO strait.objects SELECT $2, oid, coalesce(stamp, '') FROM" PIECES
    " ON CONFLICT (instance, object) DO UPDATE SET stamp = excluded.stamp";

static const char finish_sql[] =
    "SELECT sql FROM" PIECES
    ", LATERAL ("
    "  SELECT format('COMMENT ON LARGE OBJECT %s IS %L', p.oid, comment) WHERE comment IS NOT NULL"
    "  UNION ALL SELECT format('GRANT %s ON LARGE OBJECT %s TO %s%s', privilege, p.oid,"
    "      CASE WHEN public THEN 'PUBLIC' ELSE quote_ident(role) END,"
    "      CASE WHEN grantable THEN ' WITH GRANT OPTION' END)"
    "    FROM json_to_recordset(grants) AS g (privilege text, role text, public bool, grantable bool)"
    "   WHERE privilege IN ('SELECT', 'UPDATE') AND (public OR role IN (SELECT rolname FROM pg_roles))"
    "  UNION ALL SELECT format('ALTER LARGE OBJECT %s OWNER TO %I', p.oid, rolname) FROM pg_roles r"
    "   WHERE rolname = owner AND rolname <> current_user AND pg_has_role(r.oid, 'MEMBER')"
    ") AS s (sql) WHERE stamp IS NOT NULL";

json_t *objects_list(const struct step *step, struct error *error) {
    AUTO_RESULT *pages = connection_query(
        step->connection, error, "SELECT WHERE has_table_privilege('pg_largeobject', 'SELECT')");
    if (pages == NULL)
        return NULL;
    AUTO_FREE char *sql =
        sql_make(list_sql, PQntuples(pages) > 0 ? stamp_of_pages : stamp_of_bytes);
    struct number_text after = number_text(request_number(step->arguments, "after"));
    return step_reply(connection_query(step->connection, error, sql, after.text), error);
}

/* A former source holds the originals, which its successor's objects replace. */
static bool open_stamps(const struct step *step, bool *present, struct error *error) {
    struct connection *connection = step->connection;
    bool was_source;
    if (!schema_has(connection, "objects", present, error) ||
        !fence_exists(step, &was_source, error))
        return false;
    *present |= was_source || json_object_size(json_object_get(step->arguments, "stamps")) > 0;
    return !*present || (schema_begin(connection, error) &&
                         schema_install(connection, "objects", definition, error) &&
                         (!was_source || request_number(step->arguments, "after") > 0 ||
                          connection_run(connection, error,
                                         "INSERT INTO strait.objects SELECT $1, oid, ''"
                                         " FROM pg_largeobject_metadata ON CONFLICT DO NOTHING",
                                         step->endpoint->instance)) &&
                         connection_run(connection, error, "COMMIT"));
}

json_t *objects_compare(const struct step *step, struct error *error) {
    struct connection *connection = step->connection;
    const char *instance = step->endpoint->instance;
    bool present;
    if (!open_stamps(step, &present, error))
        return NULL;
    if (!present)
        return json_object();
    if (!connection_run(connection, error, "BEGIN") ||
        !step_run_each(step, connection_query(connection, error, prune_sql, instance, step->text),
                       error) ||
        !connection_run(connection, error, "COMMIT"))
        return NULL;
    json_auto_t *reply =
        step_reply(connection_query(connection, error, compare_sql, instance, step->text), error);
    if (request_member(reply, "taken")[0] == '\0')
        return json_incref(reply);
    error_refuse(error, "remove it there with lo_unlink(), and try again",
                 "the target has a large object %s of its own", request_member(reply, "taken"));
    return NULL;
}

json_t *objects_read(const struct step *step, struct error *error) {
    PGresult *read = connection_query(step->connection, error, read_sql, step->text,
                                      number_text(PIECE_LIMIT).text);
    json_t *data = read != NULL ? json_string_nocheck(PQgetvalue(read, 0, 1)) : NULL;
    json_t *reply = step_reply(read, error);
    json_object_set_new(reply, STEP_DATA, data);
    return reply;
}

json_t *objects_write(const struct step *step, struct error *error) {
    struct connection *connection = step->connection;
    bool written = connection_run(connection, error, "BEGIN");
    for (size_t i = 0; written && i < COUNT_OF(renew_sql); i++)
        written = connection_run(connection, error, renew_sql[i], step->text);
    return step_done(
        written &&
        connection_run(connection, error, put_sql, step->text,
                       request_member(step->arguments, STEP_DATA)) &&
        connection_run(connection, error, stamp_sql, step->text, step->endpoint->instance) &&
        step_run_each(step, connection_query(connection, error, finish_sql, step->text), error) &&
        connection_run(connection, error, "COMMIT"));
}

/* The stamp is older than the bytes, so an object that changes meanwhile is copied again. */
static void stamp_pieces(json_t *pieces, const json_t *stamps, struct carried *carried) {
    for (size_t i = 0; i < json_array_size(pieces); i++) {
        json_t *piece = json_array_get(pieces, i);
        if (!request_flag(piece, "last"))
            continue;
        json_object_set(piece, "stamp",
                        json_object_get(stamps, number_text(request_number(piece, "oid")).text));
        carried->objects++;
    }
}

static bool copy_objects(const struct passage *passage, const json_t *wanted, const json_t *stamps,
                         struct carried *carried, struct error *error) {
    json_int_t offset = 0;
    for (size_t done = 0; done < json_array_size(wanted);) {
        json_t *oids = json_array();
        for (size_t i = done; i < MIN(json_array_size(wanted), done + PIECE_COUNT_LIMIT); i++)
            json_array_append(oids, json_array_get(wanted, i));
        json_auto_t *read =
            passage_source(passage, STEP_OBJECTS_READ,
                           json_pack("{s:o, s:I}", "oids", oids, "offset", offset), error);
        if (read == NULL)
            return false;
        stamp_pieces(json_object_get(read, "pieces"), stamps, carried);
        if (json_array_size(json_object_get(read, "pieces")) > 0 &&
            !reply_discard(passage_target(passage, STEP_OBJECTS_WRITE, json_incref(read), error)))
            return false;
        done += (size_t)request_number(read, "done");
        offset = request_number(read, "offset");
    }
    return true;
}

bool objects_carry(const struct passage *passage, struct carried *carried, struct error *error) {
    for (json_int_t after = 0;;) {
        json_auto_t *page =
            passage_source(passage, STEP_OBJECTS_LIST, json_pack("{s:I}", "after", after), error);
        json_auto_t *answer =
            page != NULL ? passage_target(passage, STEP_OBJECTS_COMPARE, json_incref(page), error)
                         : NULL;
        if (answer == NULL || !copy_objects(passage, json_object_get(answer, "wanted"),
                                            json_object_get(page, "stamps"), carried, error))
            return error_wrap(error, "cannot copy the large objects");
        if (request_flag(page, "complete"))
            return true;
        after = request_number(page, "last");
    }
}

bool objects_forget(const struct step *step, struct error *error) {
    struct connection *connection = step->connection;
    bool present;
    if (!schema_has(connection, "objects", &present, error))
        return false;
    return !present ||
           (schema_begin(connection, error) &&
            connection_run(connection, error, "DELETE FROM strait.objects WHERE instance = $1",
                           step->endpoint->instance) &&
            connection_run(connection, error,
                           "DO $$ BEGIN IF NOT EXISTS (SELECT FROM strait.objects) THEN"
                           "  DROP TABLE strait.objects; END IF; END $$; COMMIT"));
}
