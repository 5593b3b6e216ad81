-- Sequences that are shared out among the peers, so that no two hand out the same value.

CREATE TABLE strait.strides (
    sequence regclass PRIMARY KEY,
    unit bigint NOT NULL, start bigint NOT NULL, -- as they were before
    passed bigint, -- no value up to this one is free
    shared boolean NOT NULL DEFAULT false
);

-- Each column that takes its default from a sequence. It is inlined, so that a caller's condition
-- on either side goes by index.
CREATE FUNCTION strait.numbered(OUT sequence oid, OUT relation oid, OUT name name)
RETURNS SETOF record LANGUAGE sql STABLE AS $$
    SELECT d.sequence, d.relation,
           (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (d.relation, d.number))
    FROM (SELECT objid, refobjid, refobjsubid FROM pg_depend
           WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype IN ('a', 'i')
          UNION ALL SELECT refobjid, adrelid, adnum::int FROM pg_attrdef e JOIN pg_depend
             ON (classid, objid, refclassid) = ('pg_attrdef'::regclass, e.oid, 'pg_class'::regclass)
    ) AS d (sequence, relation, number)
    WHERE (SELECT relkind FROM pg_class WHERE oid = d.sequence) = 'S'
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

-- Whether DDL or setval has moved a sequence out of this peer's share.
CREATE FUNCTION strait.strays(own strait.strides, peer strait.peers) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN has_sequence_privilege(seqrelid, 'SELECT') THEN seqincrement <> own.unit * peer.count
        OR (coalesce(pg_sequence_last_value(seqrelid), seqstart)::numeric - own.start
            - (peer.place - 1) * own.unit) % seqincrement <> 0 END
    FROM pg_sequence WHERE seqrelid = own.sequence
$$;

-- Shares out a table's sequences. A `target` that is such a sequence is put back into its share.
CREATE FUNCTION strait.share_sequences(peer strait.peers, target regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own strait.strides;
    family oid[] = ARRAY(SELECT target UNION SELECT relid FROM pg_partition_ancestors(target));
    used regclass[] = ARRAY(SELECT DISTINCT sequence FROM strait.numbered() WHERE relation = ANY (family));
BEGIN
    INSERT INTO strait.strides SELECT seqrelid, seqincrement, seqstart FROM pg_sequence
    WHERE seqrelid = ANY (used::oid[]) ON CONFLICT DO NOTHING;
    FOR own IN SELECT * FROM strait.strides
               WHERE sequence = ANY (used || target) AND shared = (sequence = target)
    LOOP
        IF own.shared THEN
            own.passed = NULL;
            SELECT coalesce(nullif(seqincrement, own.unit * peer.count), own.unit) INTO own.unit
            FROM pg_sequence WHERE seqrelid = own.sequence;
        END IF;
        UPDATE strait.strides SET shared = true, unit = own.unit,
            passed = strait.stride(sequence, own.unit, start, peer.place, peer.count, own.passed)
        WHERE sequence = own.sequence;
    END LOOP;
END $$;

-- A load copies a sequence with its source's share, so the source has to say what it was before.
CREATE FUNCTION strait.bequeath_strides() RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_agg(jsonb_build_object('name', sequence::text, 'unit', unit, 'start', start,
        'passed', coalesce(CASE WHEN has_sequence_privilege(seqrelid, 'SELECT')
                                THEN pg_sequence_last_value(sequence) END, passed)))
    FROM strait.strides JOIN pg_sequence ON seqrelid = sequence
$$;

CREATE FUNCTION strait.inherit_strides(known jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO strait.strides AS s
    SELECT c.oid, unit, start, passed
    FROM jsonb_to_recordset(known) AS k (name text, unit bigint, start bigint, passed bigint)
    JOIN pg_class c ON c.relkind = 'S' AND c.oid::regclass::text = k.name
    ON CONFLICT (sequence) DO UPDATE
    SET unit = excluded.unit, start = excluded.start, passed = excluded.passed, shared = false
    WHERE NOT s.shared OR s.unit <> excluded.unit
$$;

-- Gives a sequence back its own step, and moves it past the keys that the peers have drawn.
CREATE FUNCTION strait.restore_sequence(target regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    was strait.strides;
    used record;
    furthest bigint;
BEGIN
    DELETE FROM strait.strides WHERE sequence = target RETURNING * INTO was;
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = target AND pg_has_role(relowner, 'USAGE')) THEN
        RETURN;
    END IF;
    FOR used IN SELECT n.* FROM strait.numbered() n
                JOIN pg_attribute ON (attrelid, attname) = (n.relation, n.name)
                WHERE n.sequence = target AND atttypid = ANY ('{int2,int4,int8}'::regtype[])
    LOOP
        EXECUTE format(CASE WHEN was.unit > 0 THEN 'SELECT greatest($1, max(%I)) FROM %s'
                            ELSE 'SELECT least($1, min(%I)) FROM %s' END, used.name, used.relation::regclass)
        INTO furthest USING furthest;
    END LOOP;
    PERFORM strait.stride(target, was.unit, was.start, 1, 1, furthest);
END $$;
