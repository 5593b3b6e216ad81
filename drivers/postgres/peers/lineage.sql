-- What DDL has done to a peer's tables, kept until every other peer has said that it has run that
-- DDL too. Until then, that peer's changes are to the table as it was (lineage.h).

-- Each table as it stood after its last DDL.
CREATE TABLE strait.shapes (
    relation oid PRIMARY KEY,
    shape jsonb NOT NULL,
    held boolean NOT NULL, -- as strait.is_held says, for when it has just been dropped
    reloading boolean NOT NULL DEFAULT false -- a load brings the values that DDL gave it on another peer
);

CREATE TABLE strait.redefinitions (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    made timestamptz NOT NULL DEFAULT now(),
    id uuid NOT NULL,          -- of the command, the same on every peer
    relation oid NOT NULL,
    former jsonb,              -- its shape before, or NULL if its changes need no translation
    refilled boolean NOT NULL, -- all its rows were sent again
    -- These three go by column number. An added column has no fill if each row got its own value.
    fills jsonb NOT NULL,
    converted integer[] NOT NULL, -- a value's old text may not be its new one
    conversions jsonb NOT NULL DEFAULT '{}',
    accepted boolean NOT NULL DEFAULT false,
    seen_by text[] NOT NULL    -- the Replicats here whose sources have run it
);

-- What the text of a type's values depends on: the labels of enums, and the fields of composites.
CREATE FUNCTION strait.spelling(type oid) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE parts (part) AS (
        SELECT type UNION SELECT inside FROM parts JOIN pg_type t ON t.oid = part AND part >= 16384, LATERAL (
            VALUES (typelem), (typbasetype) UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid) AS i (inside))
    SELECT coalesce(jsonb_object_agg(name, word), '{}') FROM parts, LATERAL (
        SELECT oid, enumlabel::text FROM pg_enum WHERE enumtypid = part
        UNION ALL SELECT part, string_agg(attnum::text, ' ' ORDER BY attnum) FROM pg_type t
        JOIN pg_attribute ON attrelid = typrelid AND attnum > 0 AND NOT attisdropped WHERE t.oid = part GROUP BY 1
    ) AS words (name, word)
$$;

CREATE FUNCTION strait.shape(target oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_build_object(
        'schema', nspname, 'name', relname, 'partition', relispartition,
        'key', ARRAY(SELECT attnum FROM strait.key_columns(target)
                     JOIN pg_attribute ON (attrelid, attname) = (target, name::name) ORDER BY place),
        'columns', (SELECT coalesce(jsonb_object_agg(attnum, jsonb_build_object('name', attname, 'type', atttypid,
                        'spelling', CASE WHEN atttypid >= 16384 THEN strait.spelling(atttypid) END)), '{}')
                    FROM pg_attribute WHERE attrelid = target AND attnum > 0 AND NOT attisdropped))
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = target);
END $$;

-- Whether the one type reads the other's text as the value that a cast would give.
CREATE FUNCTION strait.reads_alike(former regtype, present regtype) RETURNS boolean
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT former = present
        OR former::text IN ('smallint', 'integer', 'bigint')
           AND present::text IN ('smallint', 'integer', 'bigint', 'numeric', 'double precision')
        OR former::text IN ('smallint', 'integer', 'bigint', 'numeric', 'uuid', 'text', 'character varying')
           AND present::text IN ('text', 'character varying')
        OR (former::text, present::text) IN (('json', 'jsonb'), ('date', 'timestamp without time zone'))
$$;

-- Records what a command has just done here. `facts` are the command's (triggers.sql), from the
-- peer where it ran first. Gives the tables on which it has crossed a command that this peer had run
-- and that one had not, so that the two have run them in a different order.
CREATE FUNCTION strait.redefine(facts jsonb) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own jsonb = facts -> 'redefinition';
    peer text = coalesce(current_setting('strait.peer', true), '');
    named oid[] = ARRAY(SELECT to_regclass(name #>> '{}')::oid FROM jsonb_path_query(facts, '$.tables[*].name') AS name);
    was record;
    changed boolean;
BEGIN
    FOR was IN
        SELECT relation, shape, strait.shape(relation) AS present,
               own -> 'refilled' ? relation::regclass::text AS refilled
        FROM strait.shapes WHERE relation = ANY (named || ARRAY(
            SELECT relation FROM strait.shapes
            WHERE facts ->> 'tag' = 'ALTER TYPE' AND shape @? '$.columns.*.spelling.*'
               OR facts -> 'dropped' <> '[]' AND NOT EXISTS (SELECT FROM pg_class WHERE oid = relation)))
    LOOP
        changed = was.present IS DISTINCT FROM was.shape OR was.refilled;
        CONTINUE WHEN NOT changed AND array_position(named, was.relation) IS NULL;
        IF peer <> '' AND was.present IS NOT NULL THEN
            RETURN QUERY INSERT INTO strait.conflicts (table_name, type, resolution, local_time)
            SELECT relation::regclass, 'DDL', 'both', max(made) FROM strait.redefinitions
            WHERE relation = was.relation AND peer <> ALL (seen_by) GROUP BY relation RETURNING table_name;
        END IF;
        INSERT INTO strait.redefinitions (id, relation, former, refilled, fills, converted, seen_by)
        SELECT (own ->> 'id')::uuid, was.relation, CASE WHEN changed THEN was.shape END, was.refilled,
               coalesce(jsonb_object_agg(attnum, CASE WHEN t.typdelim = ',' THEN (f.value::text[])[1]
                                                      ELSE trim(f.value, '{}') END)
                            FILTER (WHERE old IS NULL AND attgenerated = '' AND NOT was.refilled), '{}'),
               coalesce(array_agg(attnum) FILTER (WHERE NOT strait.reads_alike((old ->> 'type')::oid, atttypid)
                   OR (old ->> 'type')::oid = atttypid AND NOT was.present -> 'columns' -> attnum::text @> (old - 'name')
                   OR old IS NOT NULL AND was.refilled AND (own -> 'using')::boolean AND age(a.xmin) <= 0), '{}'),
               array_remove(ARRAY[peer], '')
        FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid
        CROSS JOIN LATERAL (SELECT was.shape -> 'columns' -> attnum::text) AS c (old)
        LEFT JOIN jsonb_to_recordset(nullif(facts -> 'fills', 'null')) AS f (schema text, name text, attname name, value text)
          ON (f.schema, f.name, f.attname) = (was.present ->> 'schema', was.present ->> 'name', a.attname)
        WHERE attrelid = was.relation AND attnum > 0 AND NOT attisdropped;
        IF was.present IS NULL THEN
            DELETE FROM strait.shapes WHERE relation = was.relation;
        ELSE
            UPDATE strait.shapes SET shape = was.present WHERE relation = was.relation;
        END IF;
    END LOOP;
END $$;

-- Tells the other peers that this one has run some commands. A milestone has to go first
-- (precedence.h), so that they have run them too.
CREATE FUNCTION strait.acknowledge(commands uuid[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO strait.corrections (key, correction) SELECT DISTINCT unnest(commands), '"seen"'::jsonb;
    DELETE FROM strait.corrections;
$$;

-- For a Replicat: what its source had not run when it made the changes that come next.
CREATE FUNCTION strait.unseen() RETURNS SETOF strait.redefinitions LANGUAGE sql STABLE AS $$
    SELECT * FROM strait.redefinitions WHERE former IS NOT NULL AND current_setting('strait.peer') <> ALL (seen_by)
$$;

-- Fails where the peers can agree on a table again only by copying it.
CREATE FUNCTION strait.ask_to_accept(target regclass, deed text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('a peer has changed rows of %s before it had the DDL that %s', target, deed),
        HINT = format('pause the writes to it, run SELECT strait.accept(%L) on the target, start the Replicat, '
                      'and after `strait wait` run SELECT strait.resend(%1$L) there', target);
END $$;

-- What has become of each column since. A dropped one has no `name`, and an added one no `former`.
-- It fails if a person has to say what such changes mean.
CREATE FUNCTION strait.heirs(target oid)
RETURNS TABLE (former text, name text, fill text, conversion text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    history strait.redefinitions[] = ARRAY(SELECT r FROM strait.unseen() r WHERE relation = target ORDER BY number);
    old_key jsonb = (history[1]).former -> 'key';
    new_key jsonb = strait.shape(target) -> 'key';
    heir record;
    unknown boolean;
BEGIN
    IF EXISTS (SELECT FROM unnest(history) r WHERE NOT accepted AND CASE old_key WHEN '[]' THEN refilled
                                                       ELSE old_key <> new_key AND r.former -> 'key' = old_key END) THEN
        PERFORM strait.ask_to_accept(target, CASE old_key WHEN '[]' THEN 'rewrote it, and it had no key' ELSE 'changed its key' END);
    END IF;
    FOR heir IN
        SELECT attname, attisdropped, attnotnull, atthasdef OR attidentity <> '' AS has_default,
               (history[1]).former -> 'columns' -> attnum::text ->> 'name' AS former, h.*
        FROM pg_attribute, LATERAL (
            SELECT bool_or(fills ? attnum::text) AS filled, min(fills ->> attnum::text) AS fill,
                   bool_or(attnum = ANY (converted)) AS converted,
                   (array_agg(conversions ->> attnum::text ORDER BY number DESC))[1] AS conversion,
                   bool_or(refilled) AS refilled
            FROM unnest(history) r) AS h
        WHERE attrelid = target AND attnum > 0 ORDER BY attnum
    LOOP
        former = heir.former;
        name = CASE WHEN NOT heir.attisdropped THEN heir.attname END;
        fill = heir.fill;
        unknown = name IS NOT NULL AND CASE WHEN former IS NOT NULL OR fill IS NOT NULL THEN heir.converted
            ELSE heir.attnotnull AND (heir.filled OR heir.refilled AND NOT heir.has_default) END;
        conversion = CASE WHEN unknown THEN heir.conversion END;
        IF unknown AND conversion IS NULL THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('a peer has changed rows of %s before it had the DDL that %s column %I',
                                 target::regclass, CASE WHEN former IS NULL THEN 'filled' ELSE 'converted' END, name),
                HINT = format('run SELECT strait.convert(%L, %L, ''EXPRESSION'') on the target, where the expression gives '
                              'the new value and $1 is the old one as text, and start the Replicat again', target::regclass, name);
        END IF;
        IF former IS NOT NULL OR name IS NOT NULL AND (heir.filled OR conversion IS NOT NULL) THEN
            RETURN NEXT;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION strait.converted(conversion text, old text, OUT new text) LANGUAGE plpgsql AS $$
BEGIN
    new = old;
    IF conversion IS NOT NULL THEN
        EXECUTE format('SELECT (%s)::text', conversion) INTO new USING old;
    END IF;
END $$;

-- The rest is for the administrator, when a Replicat has asked for it.

CREATE FUNCTION strait.convert(target regclass, column_name name, expression text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('SELECT (%s)::text WHERE false', expression) USING NULL::text;
    UPDATE strait.redefinitions SET conversions = conversions || jsonb_build_object(attnum, expression)
    FROM pg_attribute WHERE relation = target AND (attrelid, attname) = (target, column_name)
     AND number = (SELECT max(number) FROM strait.redefinitions WHERE relation = target AND former IS NOT NULL);
    IF NOT FOUND THEN
        RAISE undefined_column USING MESSAGE = format('no DDL has changed a column %I of %s', column_name, target);
    END IF;
END $$;

CREATE FUNCTION strait.accept(target regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE strait.redefinitions SET accepted = true WHERE relation = target
$$;

-- Has the table loaded from this peer to the others, as after DDL that rewrote it.
CREATE FUNCTION strait.resend(target regclass) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM strait.emit(owner, 'after', target, 'reload') FROM strait.peers WHERE strait.publishes(owner, target);
END $$;

REVOKE ALL ON FUNCTION strait.resend FROM PUBLIC;
