-- What a database keeps while it takes part in two-way replication.

CREATE TABLE strait.peers (
    owner text PRIMARY KEY,
    place integer -- of an Extract that has shared out the sequences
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

-- Sequences as they were before they were shared out.
CREATE TABLE strait.strides (
    sequence regclass PRIMARY KEY, unit bigint NOT NULL, start bigint NOT NULL,
    passed bigint -- the first value that it handed out afterwards
);

-- SQL for the hash of the primary key of `strait_row`; NULL if the table has none.
CREATE FUNCTION strait.key_sql(target oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT 'md5(ROW(' || string_agg(format(CASE
                   WHEN 'numeric'::regtype IN (t.oid, t.typbasetype) THEN 'trim_scale(%s)'
                   WHEN t.typname = 'citext' THEN 'lower(%s::text)' ELSE '%s' END,
               format('(strait_row).%I', a.attname)), ', ' ORDER BY k.place) || ')::text)::uuid'
        FROM pg_index i, unnest(i.indkey[:i.indnkeyatts - 1]) WITH ORDINALITY AS k (number, place),
             pg_attribute a, pg_type t
        WHERE i.indrelid = target AND i.indisprimary AND a.attrelid = target
          AND a.attnum = k.number AND t.oid = a.atttypid);
END $$;

-- It looks the key up each time, so that no DDL can make it fail. A stamp exceeds the one that it
-- replaces even if that came from a faster clock, so a change beats all that it has seen.
CREATE FUNCTION strait.stamp() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC'
SET DateStyle = 'ISO, YMD' SET IntervalStyle = 'postgres' SET extra_float_digits = 3
SET bytea_output = 'hex' SET lc_monetary = 'C' SET row_security = off AS $$
DECLARE
    hash text = strait.key_sql(TG_RELID);
    old_key uuid;
    new_key uuid;
    newer CONSTANT text = 'DO UPDATE SET previous = v.stamp, node = excluded.node,
        stamp = greatest(excluded.stamp, v.stamp + interval ''1 microsecond'')';
BEGIN
    IF hash IS NULL THEN
        RETURN NULL;
    ELSIF TG_OP = 'TRUNCATE' THEN
        EXECUTE format('INSERT INTO strait.versions AS v (relation, key, stamp)
                        SELECT DISTINCT $1, %s, $2 FROM ONLY %s AS strait_row
                        ON CONFLICT (relation, key) %s', hash, TG_RELID::regclass, newer)
        USING TG_RELID, clock_timestamp();
        RETURN NULL;
    END IF;
    hash = 'SELECT ' || hash || ' FROM (SELECT $1) AS r (strait_row)';
    IF TG_OP <> 'INSERT' THEN
        EXECUTE hash INTO old_key USING OLD;
    END IF;
    IF TG_OP <> 'DELETE' THEN
        EXECUTE hash INTO new_key USING NEW;
    END IF;
    INSERT INTO strait.versions AS v (relation, key, stamp)
    SELECT TG_RELID, k, clock_timestamp()
    FROM (VALUES (old_key), (nullif(new_key, old_key))) AS keys (k) WHERE k IS NOT NULL
    ON CONFLICT (relation, key) DO UPDATE SET previous = v.stamp, node = excluded.node,
        stamp = greatest(excluded.stamp, v.stamp + interval '1 microsecond');
    RETURN NULL;
END $$;

-- Each column that takes its default from a sequence.
CREATE FUNCTION strait.numbered(OUT sequence regclass, OUT relation regclass, OUT name name)
RETURNS SETOF record LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT s.seqrelid, a.attrelid, a.attname
    FROM (SELECT objid, refobjid, refobjsubid FROM pg_depend
           WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype IN ('a', 'i')
          UNION SELECT refobjid, adrelid, adnum FROM pg_attrdef e JOIN pg_depend
             ON (classid, objid, refclassid) = (e.tableoid, e.oid, 'pg_class'::regclass)
    ) AS d (sequence, relation, number)
    JOIN pg_sequence s ON s.seqrelid = d.sequence
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.relation, d.number)
$$;

-- Makes a sequence hand out every `count`th of its values, from the `place`th on, all beyond
-- `passed`. ALTER waits for the transactions that have drawn from it, and holds off others.
CREATE FUNCTION strait.stride(target regclass, unit bigint, start bigint, place integer,
                              count integer, passed bigint) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    first bigint = start + (place - 1) * unit;
    period bigint = count * unit;
    reached numeric;
BEGIN
    EXECUTE format('ALTER SEQUENCE %s INCREMENT BY %s START WITH %s', target, period, first);
    EXECUTE format('SELECT greatest((last_value - CASE WHEN is_called THEN 0 ELSE sign($2) END - $1)
                                    / $2, ($3 - $1) / $2) FROM %s', target)
    INTO reached USING first::numeric, period::numeric, passed;
    RETURN setval(target, (first + greatest(floor(reached) + 1, 0) * period)::bigint, false);
END $$;

-- Shares out the sequences of a table. `known` is what the first peer says of its own: by name,
-- the unit, the start and the last value.
CREATE FUNCTION strait.share_sequences(target regclass, place integer, count integer, known jsonb)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fresh regclass;
BEGIN
    FOR fresh IN
        INSERT INTO strait.strides
        SELECT DISTINCT n.sequence, coalesce((known -> n.sequence::text ->> 0)::bigint, seqincrement),
               coalesce((known -> n.sequence::text ->> 1)::bigint, seqstart)
        FROM strait.numbered() n JOIN pg_sequence ON seqrelid = n.sequence
        WHERE n.relation IN (SELECT target UNION SELECT relid FROM pg_partition_ancestors(target))
        ON CONFLICT DO NOTHING RETURNING sequence
    LOOP
        UPDATE strait.strides SET passed = strait.stride(sequence, unit, start, place, count,
                                                         (known -> sequence::text ->> 2)::bigint)
        WHERE sequence = fresh;
    END LOOP;
END $$;

-- Gives a sequence back its own step, and moves it past the keys that the peers have drawn.
CREATE FUNCTION strait.restore_sequence(target regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    was strait.strides;
    used record;
    furthest bigint;
BEGIN
    DELETE FROM strait.strides WHERE sequence = target RETURNING * INTO was;
    FOR used IN SELECT n.* FROM strait.numbered() n
                JOIN pg_attribute ON (attrelid, attname) = (n.relation, n.name)
                WHERE n.sequence = target AND atttypid = ANY ('{int2,int4,int8}'::regtype[])
    LOOP
        EXECUTE format(CASE WHEN was.unit > 0 THEN 'SELECT greatest($1, max(%I)) FROM %s'
                            ELSE 'SELECT least($1, min(%I)) FROM %s' END, used.name, used.relation)
        INTO furthest USING furthest;
    END LOOP;
    PERFORM strait.stride(target, was.unit, was.start, 1, 1, furthest)
    FROM pg_sequence WHERE seqrelid = target;
END $$;

CREATE FUNCTION strait.refuse(state text, message text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RAISE USING ERRCODE = state, MESSAGE = message;
END $$;

REVOKE ALL ON FUNCTION strait.stamp FROM PUBLIC;
