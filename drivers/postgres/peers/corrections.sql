-- What a Replicat does where the stamps of one key cannot settle a conflict. Other peers may never
-- meet that conflict, so the outcome is stamped as this database's own change, and published in
-- strait.corrections. The stamp is the least that beats the key's last, so any later change beats it.

-- `first` is the stamp for a key that has none.
CREATE FUNCTION pg_temp.correct(target regclass, row_key uuid, row_image jsonb, deleted boolean,
                                first timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    written tid;
BEGIN
    WITH version AS (
        INSERT INTO strait.versions AS v (relation, key, stamp) VALUES (target, row_key, first)
        ON CONFLICT (relation, key) DO UPDATE
        SET previous = v.stamp, stamp = v.stamp + interval '1 microsecond', node = excluded.node
        RETURNING stamp, node)
    INSERT INTO strait.corrections SELECT target, row_key, stamp, node,
        jsonb_build_object('gone', deleted, 'row', row_image)
    FROM version RETURNING ctid INTO written;
    DELETE FROM strait.corrections WHERE ctid = written;
END $$;

-- Whether a key's last change came from another database than this Replicat's source.
CREATE FUNCTION pg_temp.spared_sql(target regclass, key_sql text) RETURNS text LANGUAGE sql AS $$
    SELECT format('%s IN (SELECT key FROM strait.versions WHERE relation = %s AND node IS DISTINCT FROM %L)',
                  key_sql, target::oid, node)
    FROM strait.peers WHERE owner = current_setting('strait.peer')
$$;

-- Before a reload's rows replace a table's: its source may not have those changes yet, and will not
-- send them back.
CREATE FUNCTION pg_temp.spare(target regclass, stage regclass) RETURNS void
LANGUAGE plpgsql SET enable_hashjoin = on SET enable_seqscan = on AS $$
DECLARE
    key_sql text = strait.key_sql(target, 'strait_row');
    spared text = pg_temp.spared_sql(target, key_sql);
    names text[] = ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = stage AND attnum > 0 ORDER BY attnum);
BEGIN
    EXECUTE format('LOCK ONLY %s IN SHARE ROW EXCLUSIVE MODE', target);
    -- DDL may have given them other values here than on the source, and then these must prevail.
    UPDATE strait.shapes SET reloading = false WHERE relation = target AND reloading;
    IF FOUND THEN
        EXECUTE format($sql$
            SELECT count(pg_temp.correct($1, key, jsonb_object($2, image), false, 'epoch')::text)
            FROM (SELECT %3$s, %4$s FROM ONLY %1$s AS strait_row WHERE %5$s
                  EXCEPT SELECT %3$s, %4$s FROM %2$s AS strait_row WHERE %5$s) AS differing (key, image)
        $sql$, target, stage, key_sql, pg_temp.image_sql(names, 'strait_row') || ' COLLATE "C"', spared) USING target, names;
    END IF;
    EXECUTE format('DELETE FROM %2$s AS strait_row WHERE %3$s;
                    INSERT INTO %2$s SELECT %4$s FROM ONLY %1$s AS strait_row WHERE %3$s', target, stage, spared,
                   (SELECT string_agg(quote_ident(name), ', ') FROM unnest(names) AS name));
    PERFORM set_config('strait.reloaded', concat(current_setting('strait.reloaded', true), ' ', target::oid, ' '), true);
END $$;

-- Rows come without stamps from DDL, and from a load, whose stamps have gone ahead. Any other was
-- written with the triggers off. It wins here, and is then made to win everywhere.
CREATE FUNCTION pg_temp.judge_unstamped(target regclass, names text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF strpos(current_setting('strait.reloaded', true), concat(' ', target::oid, ' ')) > 0 THEN
        EXECUTE 'UPDATE pg_temp.contests SET won = false WHERE relation = $1 AND stamp IS NULL AND '
                || pg_temp.spared_sql(target, 'key') USING target;
    ELSIF current_setting('strait.redefined', true) IS DISTINCT FROM 'on' AND NOT strait.is_held(target) THEN
        PERFORM pg_temp.correct(target, key, jsonb_object(names, image), gone, to_timestamp(source_time / 1e6))
        FROM pg_temp.contests, strait.checkpoints
        WHERE relation = target AND stamp IS NULL AND owner = current_setting('strait.peer');
    END IF;
END $$;

-- The winners' source will lose them to the rows that DDL has sent it, or convert them in its own
-- way, so they go back as they stand here. So do corrections that a load under way would undo.
CREATE FUNCTION pg_temp.send_back(target regclass, names text[], keys_sql text, matches text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    every boolean = EXISTS (SELECT FROM strait.unseen() WHERE relation = target
                               AND (refilled OR converted <> '{}' OR conversions <> '{}'));
    present text[];
BEGIN
    IF every OR EXISTS (SELECT FROM strait.shapes WHERE relation = target AND reloading) THEN
        present = ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = target AND attnum > 0
                           AND NOT attisdropped AND (attgenerated = '' OR attname = ANY (names)));
        EXECUTE format($sql$
            SELECT count(pg_temp.correct($1, c.key, coalesce(jsonb_object($3, here.image), jsonb_object($2, c.image)),
                                         c.gone, 'epoch')::text)
            FROM pg_temp.contests c LEFT JOIN LATERAL (
                SELECT %s AS image FROM (SELECT %s) AS strait_row JOIN %s AS t ON %s OFFSET 0) here ON true
            WHERE c.relation = $1 AND c.won AND c.image IS NOT NULL AND ($4 OR c.operation IS NULL)
        $sql$, pg_temp.image_sql(present, 't'), keys_sql, target, matches) USING target, names, present, every;
    END IF;
END $$;

-- A query for the rows that the winners' new rows collide with in an index: those here and, if $2,
-- each other.
CREATE FUNCTION pg_temp.collisions_sql(target regclass, index oid, names text[], types text[])
RETURNS text LANGUAGE sql AS $$
    SELECT format($sql$
        WITH arrived AS MATERIALIZED (
            SELECT c.key, c.image, parts.* FROM pg_temp.contests c,
                   LATERAL (SELECT %2$s FROM (SELECT %4$s) AS strait_row WHERE %3$s OFFSET 0) AS parts
            WHERE c.relation = $1 AND c.won AND NOT c.gone)
        SELECT here.key, here.image, new.key, new.image FROM arrived AS new,
               LATERAL (SELECT * FROM (SELECT %5$s AS key, %6$s AS image, %2$s FROM ONLY %1$s AS strait_row
                                       WHERE %3$s) AS old WHERE %7$s FOR UPDATE) AS here
        UNION ALL SELECT old.key, old.image, new.key, new.image FROM arrived AS old, arrived AS new
        WHERE $2 AND old.key < new.key AND %7$s
    $sql$, target,
        string_agg(format('(%s)%s AS part_%s', pg_get_indexdef(index, place::int, false),
                          ' COLLATE ' || nullif(k.collation_oid, 0)::regcollation, place), ', '),
        coalesce(min(pg_get_expr(i.indpred, target)), 'true'), pg_temp.typed_sql(names, types, 'c.image'),
        strait.key_sql(target, 'strait_row'), pg_temp.image_sql(names, 'strait_row'),
        string_agg(format(CASE WHEN (to_jsonb(i) -> 'indnullsnotdistinct')::boolean
                               THEN '(old.part_%1$s OPERATOR(%2$s.%3$s) new.part_%1$s OR
                                      num_nulls(old.part_%1$s, new.part_%1$s) = 2)'
                               ELSE 'old.part_%1$s OPERATOR(%2$s.%3$s) new.part_%1$s' END,
                          place, coalesce(o.oprnamespace, class.opcnamespace)::regnamespace,
                          coalesce(o.oprname, '=')), ' AND '))
    FROM pg_index i
    LEFT JOIN pg_constraint x ON x.conindid = index AND x.contype = 'x'
    CROSS JOIN unnest(i.indclass::oid[], i.indcollation::oid[], x.conexclop)
               WITH ORDINALITY AS k (class_oid, collation_oid, operator_oid, place)
    JOIN pg_opclass class ON class.oid = k.class_oid LEFT JOIN pg_operator o ON o.oid = k.operator_oid
    WHERE i.indexrelid = index
$$;

-- The same for every index that can be resolved.
CREATE FUNCTION pg_temp.collisions(target regclass, names text[], types text[], mutual boolean)
RETURNS TABLE (local_key uuid, local_image text[], key uuid, image text[])
LANGUAGE plpgsql SET enable_hashjoin = on SET enable_nestloop = off SET jit = off AS $$
DECLARE
    query text;
BEGIN
    FOR query IN SELECT pg_temp.collisions_sql(target, index, names, types)
                 FROM strait.other_indexes(target) WHERE resolvable
    LOOP
        RETURN QUERY EXECUTE query USING target, mutual;
    END LOOP;
END $$;

-- Of two rows that cannot stand side by side, the one that was changed earlier becomes a delete
-- among the winners. The winners' old rows are gone already.
CREATE FUNCTION pg_temp.evict(target regclass, names text[], types text[], mutual boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    loser record;
BEGIN
    FOR loser IN
        WITH pairs AS MATERIALIZED (
            SELECT p.*, theirs.stamp, theirs.node, ours.stamp AS local_stamp,
                   bool_or((coalesce(ours.stamp, '-infinity'), ours.node, p.local_key) >
                           (coalesce(theirs.stamp, '-infinity'), theirs.node, p.key) IS TRUE)
                       OVER (PARTITION BY p.key) AS lost
            FROM pg_temp.collisions(target, names, types, mutual) AS p
            LEFT JOIN strait.versions ours ON (ours.relation, ours.key) = (target, p.local_key)
            LEFT JOIN strait.versions theirs ON (theirs.relation, theirs.key) = (target, p.key))
        SELECT DISTINCT ON (1) CASE WHEN lost THEN key ELSE local_key END AS loser_key,
               CASE WHEN lost THEN image ELSE local_image END AS loser_image, *
        FROM pairs
    LOOP
        DELETE FROM pg_temp.contests WHERE relation = target AND key = loser.loser_key;
        INSERT INTO pg_temp.contests (relation, key, gone, image, won)
        VALUES (target, loser.loser_key, true, loser.loser_image, true);
        PERFORM pg_temp.correct(target, loser.loser_key, jsonb_object(names, loser.loser_image), true, 'epoch');
        INSERT INTO strait.conflicts (table_name, type, resolution, local_row, local_time,
                                      remote_row, remote_time, remote_node)
        VALUES (target, 'UNIQUE', CASE WHEN loser.lost THEN 'local' ELSE 'remote' END,
                jsonb_object(names, loser.local_image), loser.local_stamp,
                jsonb_object(names, loser.image), loser.stamp, loser.node);
    END LOOP;
END $$;

-- Applies other peers' corrections, which compete like any change.
CREATE FUNCTION pg_temp.heed_corrections() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    target regclass;
    names text[];
    types text[];
    sandbox text;
BEGIN
    UPDATE pg_temp.stamps SET correction = jsonb_set(correction, '{row}', (
        SELECT jsonb_object_agg(coalesce(name, r.key), strait.converted(conversion, coalesce(fill, r.value)))
        FROM jsonb_each_text(correction -> 'row') r FULL JOIN strait.heirs(relation) ON former = r.key
        WHERE CASE WHEN former IS NULL THEN true ELSE name IS NOT NULL AND r.key IS NOT NULL END))
    WHERE correction ? 'row' AND relation IN (SELECT relation FROM strait.unseen());
    FOR target, names IN
        SELECT DISTINCT relation, ARRAY(SELECT jsonb_object_keys(correction -> 'row') ORDER BY 1)
        FROM pg_temp.stamps WHERE correction ? 'row' AND relation IS NOT NULL
    LOOP
        DELETE FROM pg_temp.contests WHERE relation = target;
        WITH taken AS (
            DELETE FROM pg_temp.stamps WHERE relation = target AND correction ? 'row'
               AND names = ARRAY(SELECT jsonb_object_keys(correction -> 'row') ORDER BY 1) RETURNING *),
        last AS (SELECT DISTINCT ON (key) * FROM taken ORDER BY key, number DESC),
        marks AS (INSERT INTO pg_temp.stamps (relation, key, stamp, node)
                  SELECT relation, key, stamp, node FROM last)
        INSERT INTO pg_temp.arrivals (relation, gone, image)
        SELECT relation, (correction -> 'gone')::boolean,
               ARRAY(SELECT correction -> 'row' ->> name FROM unnest(names) AS name) FROM last;
        IF NOT names <@ ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = target) THEN
            RAISE undefined_column USING MESSAGE = format(
                'a peer has corrected a row of %s with other columns than it has here', target);
        END IF;
        types = ARRAY(SELECT format_type(coalesce(nullif(t.typbasetype, 0), t.oid), -1)
                      FROM unnest(names) WITH ORDINALITY AS n (name, place)
                      JOIN pg_attribute a ON (attrelid, attname) = (target, name::name)
                      JOIN pg_type t ON t.oid = a.atttypid ORDER BY place);
        SELECT to_regproc('strait.as_' || relowner) INTO sandbox FROM pg_class WHERE oid = target;
        PERFORM pg_temp.decide(target, names, types, sandbox), pg_temp.report_orphans(target, names, types);
    END LOOP;
END $$;
