-- A Replicat's own tables and functions for LATESTWINS. Rows and their stamps are collected until
-- the commit, since a statement's stamps follow all of its rows.

CREATE TEMP TABLE arrivals (
    number bigint GENERATED ALWAYS AS IDENTITY (CACHE 10000), relation regclass, gone boolean,
    image text[], operation text
);

CREATE TEMP TABLE stamps (
    number bigint GENERATED ALWAYS AS IDENTITY (CACHE 10000), relation regclass, key uuid,
    stamp timestamptz, node text COLLATE "C", previous timestamptz,
    correction jsonb -- of a row of strait.corrections
);

-- One row for each key. A correction has no operation.
CREATE TEMP TABLE contests (
    relation regclass, key uuid, gone boolean, image text[], stamp timestamptz,
    node text COLLATE "C",
    seen timestamptz[], -- the stamps that the remote changes replaced
    operation text,
    won boolean,
    rival timestamptz   -- the stamp here, if they did not see it
);

-- SQL for the columns of `image`, under their names and types.
CREATE FUNCTION pg_temp.typed_sql(names text[], types text[], image text, wanted text[] = NULL)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT string_agg(format('%s[%s]::%s AS %I', image, place, type, name), ', ')
            FROM unnest(names, types) WITH ORDINALITY AS c (name, type, place)
            WHERE wanted IS NULL OR name = ANY (wanted));
END $$;

-- Values as they arrive, in their types' own output. A cast to text would cut a char's trailing blanks.
CREATE FUNCTION pg_temp.image_sql(names text[], alias text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT 'ARRAY[' || string_agg(format('CASE WHEN num_nulls(%1$s.%2$I) = 0 THEN concat(%1$s.%2$I) END',
                                                 alias, name), ', ') || ']'
            FROM unnest(names) AS name);
END $$;

-- The condition that `t` and `other` spell some columns alike.
CREATE FUNCTION pg_temp.spelt_alike_sql(names text[], other text) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(pg_temp.image_sql(names, 't') || ' COLLATE "C" = ' || pg_temp.image_sql(names, other), 'true')
$$;

-- The key's columns, the loose ones among them, and the condition that `t` and `strait_row` have
-- the same key. A domain over an enum has no = of its own.
CREATE FUNCTION pg_temp.key_of(target oid, columns text[], types text[],
                               OUT names text[], OUT loose_names text[], OUT matches text)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT array_agg(name), array_agg(name) FILTER (WHERE loose),
           string_agg(format('t.%1$I%3$s OPERATOR(%2$s.=) strait_row.%1$I', name, equality,
                             CASE WHEN typcategory = 'E' THEN '::' || types[array_position(columns, name)] END), ' AND ')
    INTO names, loose_names, matches FROM strait.key_columns(target) k JOIN pg_type ON oid = k.type;
    matches = matches || ' AND ' || pg_temp.spelt_alike_sql(loose_names, 'strait_row');
END $$;

-- A statement whose one parameter is an array of texts, through the table's sandbox if it has one.
CREATE FUNCTION pg_temp.run(statement text, parameter text[], sandbox text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF sandbox IS NULL THEN
        EXECUTE statement USING parameter;
    ELSE
        EXECUTE format('SELECT count(*) FROM %s($1, $2)', sandbox) USING statement, parameter;
    END IF;
END $$;

-- Deletes as many copies of each row as the source had. Like any delete, it must find them.
CREATE FUNCTION pg_temp.truncate_keyless(target regclass, listed boolean, sandbox text) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = on AS $$
DECLARE
    places text[];
    wanted bigint = (SELECT sum((correction -> 'copies')::bigint) FROM pg_temp.stamps WHERE relation = target);
    accepted boolean = (SELECT bool_and(r.accepted) FROM strait.unseen() r
                        WHERE relation = target AND former -> 'columns' <> strait.shape(target) -> 'columns');
BEGIN
    -- Rows of another shape have other hashes.
    IF accepted THEN
        listed = false;
        wanted = 0;
    ELSIF NOT accepted THEN
        PERFORM strait.ask_to_accept(target, 'changed its columns, and it has no key by which to truncate it');
    END IF;
    EXECUTE format($sql$
        SELECT array_agg(place::text)
        FROM (SELECT *, row_number() OVER (PARTITION BY key) AS copy
              FROM (SELECT ctid AS place, strait.key_hash(ROW(strait_row.*)) AS key FROM ONLY %s AS strait_row) r) r
        LEFT JOIN pg_temp.stamps s ON s.relation = $1 AND s.key = r.key
        WHERE copy <= (correction -> 'copies')::bigint OR NOT $2
    $sql$, target) INTO places USING target, listed;
    IF coalesce(cardinality(places), 0) < wanted THEN
        RAISE USING ERRCODE = '02000', MESSAGE = format(
            '%s of the rows that a peer has truncated are missing in %s', wanted - coalesce(cardinality(places), 0), target);
    END IF;
    PERFORM pg_temp.run(format('DELETE FROM ONLY %s WHERE ctid = ANY ($1::tid[])', target), places, sandbox);
END $$;

-- A TRUNCATE deletes the rows that its source had, which it has listed unless its trigger was off.
CREATE FUNCTION pg_temp.arrive_truncate(target regclass, names text[], sandbox text) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '50ms' SET enable_hashjoin = on SET enable_nestloop = off AS $$
DECLARE
    listed boolean = EXISTS (SELECT FROM pg_temp.stamps WHERE relation = target AND correction ? 'copies');
BEGIN
    EXECUTE format('LOCK %s IN SHARE ROW EXCLUSIVE MODE', target);
    IF strait.key_index(target) IS NULL THEN
        PERFORM pg_temp.truncate_keyless(target, listed, sandbox);
    ELSE
        UPDATE pg_temp.arrivals SET gone = true, operation = 'DELETE' WHERE relation = target;
        EXECUTE format('INSERT INTO pg_temp.arrivals (relation, gone, operation, image)
                        SELECT $1, true, ''DELETE'', %s FROM %s AS strait_row WHERE NOT $2 OR
                        %s IN (SELECT key FROM pg_temp.stamps WHERE relation = $1 AND correction IS NULL)',
                       pg_temp.image_sql(names, 'strait_row'), target, strait.key_sql(target))
        USING target, listed;
    END IF;
    DELETE FROM pg_temp.stamps WHERE relation = target AND correction ? 'copies';
END $$;

-- Joins each key's last row to its last stamp.
CREATE FUNCTION pg_temp.pair(target regclass, keys_sql text) RETURNS void
LANGUAGE plpgsql SET enable_hashjoin = on AS $$
BEGIN
    EXECUTE format($sql$
        WITH rows AS (DELETE FROM pg_temp.arrivals WHERE relation = $1 RETURNING *),
        marks AS (DELETE FROM pg_temp.stamps WHERE relation = $1 AND correction IS NULL RETURNING *)
        INSERT INTO pg_temp.contests
        SELECT $1, key, gone, image, stamp, node, seen, operation, stamp IS NULL
        FROM (SELECT DISTINCT ON (1) %s AS key, a.gone, a.image, a.operation
              FROM rows a, LATERAL (SELECT %s) AS strait_row ORDER BY 1, a.number DESC) r
        FULL JOIN (SELECT key, max(stamp) AS stamp, (array_agg(node ORDER BY number DESC))[1] AS node,
                          array_remove(array_agg(previous), NULL) || array_agg(stamp) AS seen
                   FROM marks GROUP BY key) s USING (key)
    $sql$, strait.key_sql(target), keys_sql) USING target;
END $$;

-- The later stamp wins, and of equal ones the greater node's. The version rows stay locked, win or
-- lose, so the application's next change to a key is stamped after this decision.
CREATE FUNCTION pg_temp.judge(target regclass) RETURNS void
LANGUAGE plpgsql SET enable_hashjoin = on SET enable_nestloop = off AS $$
BEGIN
    WITH winners AS (
        INSERT INTO strait.versions AS v (relation, key, stamp, node)
        SELECT relation, key, stamp, node FROM pg_temp.contests
        WHERE relation = target AND stamp IS NOT NULL ORDER BY key
        ON CONFLICT (relation, key) DO UPDATE
        SET previous = v.stamp, stamp = excluded.stamp, node = excluded.node
        WHERE (v.stamp, v.node) < (excluded.stamp, excluded.node)
        RETURNING key, previous)
    UPDATE pg_temp.contests c
    SET won = true, rival = CASE WHEN w.previous <> ALL (c.seen) THEN w.previous END
    FROM winners w WHERE c.relation = target AND c.key = w.key;

    UPDATE pg_temp.contests c
    SET rival = (SELECT v.stamp FROM strait.versions v WHERE v.relation = target AND v.key = c.key
                    AND (v.stamp, v.node) <> (c.stamp, c.node))
    WHERE c.relation = target AND NOT c.won;
END $$;

-- Runs a statement on the images of the winners, those that are `deleted` or the others.
CREATE FUNCTION pg_temp.write(target regclass, deleted boolean, statement text, sandbox text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    images text[];
BEGIN
    FOR images IN
        SELECT array_agg(literal)
        FROM (SELECT image::text AS literal, sum(octet_length(image::text)) OVER (
                         ROWS UNBOUNDED PRECEDING) / 4000000 AS part
              FROM pg_temp.contests WHERE relation = target AND won
                 AND gone = deleted) w
        GROUP BY part
    LOOP
        PERFORM pg_temp.run(statement, images, sandbox);
    END LOOP;
END $$;

-- Rows are locked before their versions, as the application locks them. The Replicat gives way
-- long before the server looks for a deadlock, so that it is never the application that fails.
CREATE FUNCTION pg_temp.decide(target regclass, names text[], types text[], sandbox text)
RETURNS void LANGUAGE plpgsql SET lock_timeout = '50ms' SET enable_hashjoin = off
SET enable_nestloop = on AS $$
DECLARE
    key record = pg_temp.key_of(target, names, types);
    keys_sql text = pg_temp.typed_sql(names, types, 'image', key.names);
    rows_sql text = format('(SELECT %s FROM (SELECT unnest($1)::text[]) AS i (image)) AS strait_row',
                           pg_temp.typed_sql(names, types, 'image'));
    deleting text = format('DELETE FROM %s AS t USING %s WHERE %s', target, rows_sql, key.matches);
    inserting text;
    setting text;
    misspelt boolean;
BEGIN
    IF key.names IS NULL THEN
        -- If it had a key a moment ago, the Replicat comes again and looks afresh.
        IF EXISTS (SELECT FROM pg_temp.arrivals WHERE relation = target AND operation IS NOT NULL) THEN
            RAISE lock_not_available;
        END IF;
        RETURN;
    END IF;
    PERFORM pg_temp.pair(target, keys_sql);
    EXECUTE format('SELECT FROM (SELECT %s FROM pg_temp.contests WHERE relation = $1) AS strait_row
                    JOIN %s AS t ON %s FOR NO KEY UPDATE OF t', keys_sql, target, key.matches)
    USING target;
    PERFORM pg_temp.judge(target);
    IF EXISTS (SELECT FROM pg_temp.contests WHERE relation = target AND stamp IS NULL) THEN
        PERFORM pg_temp.judge_unstamped(target, names);
    END IF;
    EXECUTE format($sql$
        INSERT INTO strait.conflicts (table_name, type, resolution, local_row, local_time,
                                      remote_row, remote_time, remote_node)
        SELECT $1, coalesce(c.operation || CASE WHEN here.image IS NULL THEN 'ROWMISSING' ELSE 'ROWEXISTS' END, 'CORRECTION'),
               CASE WHEN c.won THEN 'remote' ELSE 'local' END, jsonb_object($2, here.image), c.rival,
               jsonb_object($2, c.image), c.stamp, c.node
        FROM pg_temp.contests c LEFT JOIN LATERAL (
            SELECT %s AS image FROM (SELECT %s) AS strait_row JOIN %s AS t ON %s OFFSET 0) here ON true
        WHERE c.relation = $1 AND c.rival IS NOT NULL AND c.image IS NOT NULL
          AND (c.operation IS NOT NULL OR c.won AND here.image IS DISTINCT FROM CASE WHEN NOT c.gone THEN c.image END)
    $sql$, pg_temp.image_sql(names, 't'), pg_temp.typed_sql(names, types, 'c.image', key.names),
    target, key.matches) USING target, names;

    SELECT format('INSERT INTO %s AS t (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s', target,
                  string_agg(quote_ident(attname), ', '),
                  string_agg(format('strait_row.%I', attname), ', '), rows_sql),
           string_agg(format('%1$I = excluded.%1$I', attname), ', ')
               FILTER (WHERE attidentity <> 'a' OR attname <> ALL (key.names))
    INTO inserting, setting
    FROM pg_attribute WHERE attrelid = target AND attname = ANY (names) AND attgenerated = '';

    PERFORM pg_temp.write(target, true, deleting, sandbox);
    BEGIN
        PERFORM pg_temp.write(target, false, format('%s ON CONFLICT (%s) DO %s', inserting,
            (SELECT string_agg(quote_ident(name), ', ') FROM unnest(key.names) AS name),
            coalesce('UPDATE SET ' || setting || ' WHERE ' || pg_temp.spelt_alike_sql(key.loose_names, 'excluded'),
                     'NOTHING')), sandbox);
        -- That leaves alone a row with another spelling. Looking before the write would race the application.
        IF key.loose_names IS NOT NULL THEN
            EXECUTE format('SELECT true FROM (SELECT %s FROM pg_temp.contests WHERE relation = $1 AND won AND NOT gone)
                            AS strait_row WHERE NOT EXISTS (SELECT FROM ONLY %s AS t WHERE %s OFFSET 0) LIMIT 1',
                           keys_sql, target, key.matches) INTO misspelt USING target;
            IF misspelt THEN RAISE unique_violation; END IF;
        END IF;
    EXCEPTION WHEN unique_violation OR exclusion_violation OR cardinality_violation OR generated_always THEN
        -- Rows have traded or share values of a unique index, or a column cannot be updated.
        PERFORM pg_temp.write(target, false, deleting, sandbox);
        -- The application may add one more collision meanwhile. Winners collide with each other
        -- where a third peer's change to one of them is still to come. That is rare, and no index
        -- finds it, so it is looked for only once an attempt has failed.
        FOR attempt IN 1..5 LOOP
            PERFORM pg_temp.evict(target, names, types, attempt > 1), pg_temp.write(target, true, deleting, sandbox);
            BEGIN
                PERFORM pg_temp.write(target, false, inserting, sandbox);
                EXIT;
            EXCEPTION WHEN unique_violation OR exclusion_violation THEN
                IF attempt = 5 THEN RAISE; END IF;
            END;
        END LOOP;
    END;
    PERFORM pg_temp.send_back(target, names, keys_sql, key.matches);
END $$;

-- Each row is decided on its own, so one peer's new child can meet another's deleted parent.
CREATE FUNCTION pg_temp.report_orphans(target regclass, names text[], types text[]) RETURNS void
LANGUAGE plpgsql SET enable_hashjoin = off SET enable_nestloop = on AS $$
DECLARE
    link record;
BEGIN
    FOR link IN
        SELECT f.conname, f.conrelid::regclass AS child, f.confrelid::regclass AS parent, side.gone,
               string_agg(format('parent.%I OPERATOR(%s.=) child.%I', p.attname,
                                 o.oprnamespace::regnamespace, c.attname), ' AND ') AS joined,
               string_agg(format('child.%I OPERATOR(%s.=) changed.%I', c.attname,
                                 o.oprnamespace::regnamespace, own.name), ' AND ') AS touched,
               string_agg(format('changed.%I AS %I', own.name, c.attname), ', ') AS aliases,
               array_agg(own.name) AS wanted
        FROM pg_constraint f, LATERAL (VALUES (f.conrelid, false), (f.confrelid, true)) side (oid, gone),
             unnest(f.conkey, f.confkey, f.conpfeqop) AS k (child, parent, equality),
             pg_attribute c, pg_attribute p, pg_operator o,
             LATERAL (SELECT CASE WHEN side.gone THEN p.attname ELSE c.attname END::text) own (name)
        WHERE f.contype = 'f' AND f.conparentid = 0 AND o.oid = k.equality
          AND side.oid IN (SELECT target UNION SELECT relid FROM pg_partition_ancestors(target))
          AND (c.attrelid, c.attnum, p.attrelid, p.attnum) = (f.conrelid, k.child, f.confrelid, k.parent)
        GROUP BY 1, 2, 3, 4 HAVING array_agg(own.name) <@ names
    LOOP
        EXECUTE format($sql$
            WITH changed AS MATERIALIZED (SELECT DISTINCT %s FROM pg_temp.contests
                                          WHERE relation = $1 AND won AND gone = $2),
            lost AS MATERIALIZED (SELECT * FROM changed WHERE NOT EXISTS (
                SELECT FROM %s AS parent, (SELECT %s) AS child WHERE %s))
            INSERT INTO strait.conflicts (table_name, type, resolution, local_row)
            SELECT $3, 'ORPHAN', $4, to_jsonb(child.*) FROM lost AS changed JOIN %s AS child ON %s
        $sql$, pg_temp.typed_sql(names, types, 'image', link.wanted), link.parent, link.aliases,
        link.joined, link.child, link.touched)
        USING target, link.gone, link.child, format('kept, against %I', link.conname);
    END LOOP;
END $$;

-- Stamps that are left belong to rows that a load brings. Nothing vacuums a temporary table.
CREATE FUNCTION pg_temp.finish() RETURNS void LANGUAGE plpgsql SET lock_timeout = '50ms' AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_temp.stamps WHERE correction ? 'row') THEN
        PERFORM pg_temp.heed_corrections();
    END IF;
    WITH marks AS (DELETE FROM pg_temp.stamps RETURNING *)
    INSERT INTO strait.versions AS v (relation, key, stamp, node)
    SELECT DISTINCT ON (relation, key) relation, key, stamp, node FROM marks
    WHERE relation IS NOT NULL AND correction IS NULL ORDER BY relation, key, number DESC
    ON CONFLICT (relation, key) DO UPDATE SET stamp = excluded.stamp, node = excluded.node
    WHERE (v.stamp, v.node) < (excluded.stamp, excluded.node);
    IF pg_relation_size('pg_temp.contests') + pg_relation_size('pg_temp.stamps') > 200000 THEN
        TRUNCATE pg_temp.arrivals, pg_temp.stamps, pg_temp.contests;
    ELSE
        DELETE FROM pg_temp.contests;
    END IF;
END $$;

-- A version matters until every Replicat here has passed it, by a margin for slow clocks and long
-- transactions.
CREATE FUNCTION pg_temp.purge(retention interval) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM strait.versions WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM strait.versions
        WHERE stamp < (SELECT least(now(), to_timestamp(min(source_time) / 1e6)) - retention
                       FROM strait.checkpoints JOIN strait.peers USING (owner))
        LIMIT 100000 FOR UPDATE SKIP LOCKED));
    DELETE FROM strait.redefinitions WHERE number = ANY (ARRAY(
        SELECT number FROM strait.redefinitions
        WHERE made < now() - retention AND cardinality(seen_by) >= (SELECT max(count) - 1 FROM strait.peers WHERE place > 0)
        FOR UPDATE SKIP LOCKED));
END $$;
