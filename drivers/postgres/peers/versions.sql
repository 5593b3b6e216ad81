-- What a database keeps while it takes part in two-way replication.

CREATE TABLE strait.peers (
    owner text PRIMARY KEY,
    node text COLLATE "C", -- of a Replicat's source
    source_hop text, passed text, -- and how far it has come in that
    place integer, count integer -- of an Extract that shares out the sequences
);

CREATE TABLE strait.conflicts (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    detected timestamptz NOT NULL DEFAULT clock_timestamp(),
    table_name text NOT NULL,
    type text NOT NULL,
    resolution text NOT NULL,
    local_row jsonb, local_time timestamptz,
    remote_row jsonb, remote_time timestamptz, remote_node text
);

-- The latest change to each key, which outlasts its row as a tombstone. It is published, so a
-- transaction carries the stamps of its own changes.
CREATE TABLE strait.versions (
    relation regclass,
    key uuid,
    stamp timestamptz NOT NULL,
    node text COLLATE "C" NOT NULL,
    previous timestamptz, -- the stamp that the change replaced
    PRIMARY KEY (relation, key)
) WITH (fillfactor = 80);

DO $$ BEGIN
    EXECUTE format('ALTER TABLE strait.versions ALTER node SET DEFAULT %L',
                   current_database() || '/' || left(gen_random_uuid()::text, 8));
END $$;

-- Published like strait.versions, for what a Replicat has changed of its own accord, and for what a
-- TRUNCATE takes. A row is deleted as soon as it is written.
CREATE TABLE strait.corrections (relation regclass, key uuid, stamp timestamptz, node text, correction jsonb);

-- This and the other SECURITY DEFINER functions serve a user for whom an administrator has
-- installed all of this.
CREATE FUNCTION strait.publish_versions(owner text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('ALTER PUBLICATION %I ADD TABLE strait.versions;
                    ALTER PUBLICATION %I ADD TABLE strait.corrections', owner, owner || '_i');
END $$;

-- The index by which a table's rows are told apart: its primary key, or one that could be.
CREATE FUNCTION strait.key_index(target oid) RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Before 18, no generated column reaches a Replicat.
    RETURN (SELECT CASE WHEN current_setting('server_version_num')::int >= 180000 OR NOT EXISTS (
                SELECT FROM pg_attribute WHERE attrelid = target AND attnum = ANY (indkey) AND attgenerated <> ''
            ) THEN indexrelid END FROM pg_index
            WHERE indrelid = target AND indisunique AND indimmediate AND indisvalid
              AND indpred IS NULL AND indexprs IS NULL
              AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = target
                                 AND attnum = ANY (indkey) AND NOT attnotnull)
            ORDER BY indisprimary DESC, indkey::int2[] LIMIT 1);
END $$;

-- A key is named by its text, after `normal_sql` has been applied to each column. A column is `loose`
-- unless equal values are known to give the same text. Each spelling is then a key of its own, and
-- two of them collide as rows do in a second unique index. The types' own hashes would not do as
-- names: they give 1 and -1 the same one, and a collation's change with its library.
CREATE FUNCTION strait.key_columns(target oid)
RETURNS TABLE (place bigint, name text, type oid, equality regnamespace, loose boolean, normal_sql text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key oid = strait.key_index(target);
BEGIN
    RETURN QUERY
    SELECT k.place, a.attname::text, a.atttypid, c.opcnamespace::regnamespace, known.sql IS NULL,
           coalesce(known.sql, '%s')
    FROM pg_index i, unnest(i.indkey[:i.indnkeyatts - 1], i.indclass::oid[], i.indcollation::oid[])
                     WITH ORDINALITY AS k (number, class, collation_oid, place),
         pg_attribute a, pg_opclass c, LATERAL (SELECT CASE
             WHEN EXISTS (SELECT FROM pg_collation WHERE oid IN (k.collation_oid, a.attcollation)
                             AND NOT collisdeterministic) THEN NULL
             WHEN c.opcname = 'citext_ops' THEN 'lower(%s::text COLLATE "default")'
             WHEN c.opcnamespace <> 'pg_catalog'::regnamespace THEN NULL
             WHEN c.opcintype = 'numeric'::regtype THEN 'trim_scale(%s)'
             WHEN c.opcintype = ANY ('{bool,int2,int4,int8,text,bytea,uuid,date,time,timestamp,
                                       timestamptz,anyenum}'::regtype[]) THEN '%s' END) AS known (sql)
    WHERE i.indexrelid = key AND a.attrelid = target AND a.attnum = k.number AND c.oid = k.class;
END $$;

-- The indexes in which rows with different keys can collide. Finding the rows takes the values that
-- arrive, and must not run an ordinary user's code with a Replicat's privileges.
CREATE FUNCTION strait.other_indexes(target oid, OUT index regclass, OUT resolvable boolean)
RETURNS SETOF record LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT indexrelid, NOT EXISTS (
        SELECT FROM pg_attribute WHERE attrelid = target AND attgenerated <> '' AND (attnum = ANY (indkey)
            OR attnum IN (SELECT refobjsubid FROM pg_depend
                          WHERE (classid, objid, refobjid) = ('pg_class'::regclass, indexrelid, target)))
        UNION ALL SELECT FROM pg_depend
        LEFT JOIN pg_proc p ON (p.tableoid, p.oid) = (refclassid, refobjid)
        LEFT JOIN pg_operator o ON (o.tableoid, o.oid) = (refclassid, refobjid)
        JOIN pg_roles r ON r.oid = coalesce(proowner, oprowner) AND NOT rolsuper AND rolname <> current_user
        WHERE (classid, objid) = ('pg_class'::regclass, indexrelid))
    FROM pg_index WHERE indrelid = target AND (indisunique OR indisexclusion) AND indimmediate
     AND (indexrelid <> strait.key_index(target) OR EXISTS (SELECT FROM strait.key_columns(target) WHERE loose))
$$;

-- For a key whose text depends on the session's settings.
CREATE FUNCTION strait.key_hash(key record) RETURNS uuid
LANGUAGE plpgsql STABLE SET TimeZone = 'UTC' SET DateStyle = 'ISO, YMD'
SET IntervalStyle = 'postgres' SET extra_float_digits = 3 SET bytea_output = 'hex'
SET lc_monetary = 'C' AS $$
BEGIN
    RETURN md5(key::text)::uuid;
END $$;

-- SQL for the hash of the key of a row; NULL if the table has none.
CREATE FUNCTION strait.key_sql(target oid, row_sql text = '(strait_row)') RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT format(
            CASE WHEN bool_and(t.typcategory IN ('B', 'E', 'S') OR ARRAY[t.oid, t.typbasetype] &&
                               '{int2,int4,int8,numeric,uuid}'::regtype[]::oid[])
                 THEN 'md5(ROW(%s)::text)::uuid' ELSE 'strait.key_hash(ROW(%s))' END,
            string_agg(format(k.normal_sql, format('%s.%I', row_sql, k.name)), ', ' ORDER BY k.place))
        FROM strait.key_columns(target) k JOIN pg_type t ON t.oid = k.type
        HAVING count(*) > 0);
END $$;

CREATE FUNCTION strait.refuse(state text, message text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RAISE USING ERRCODE = state, MESSAGE = message;
END $$;
