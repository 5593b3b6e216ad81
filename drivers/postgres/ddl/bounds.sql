-- The history of each partition's root and bound. The Extract reads the catalog later than a change
-- was made, and a target with a layout of its own truncates a partition by its bound.

CREATE TABLE strait.bounds (
    number bigint GENERATED ALWAYS AS IDENTITY, relation oid, root oid, bound text,
    lsn pg_lsn NOT NULL, xid xid NOT NULL, -- of the DDL
    PRIMARY KEY (relation, number)
);

-- Records the tables whose root or bound is new, and gives the last number. A bound that a
-- superuser must not read is recorded as BOUND_IN_DOUBT.
CREATE FUNCTION strait.record_bounds(tables oid[], at_lsn pg_lsn, by_xid xid) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, YMD'
SET IntervalStyle = postgres SET TimeZone = UTC SET extra_float_digits = 3 SET bytea_output = hex
SET lc_monetary = 'C' SET quote_all_identifiers = off SET standard_conforming_strings = on
SET enable_seqscan = off AS $$
    WITH recorded AS (
        INSERT INTO strait.bounds (relation, root, bound, lsn, xid)
        SELECT c.oid, now.root, now.bound, at_lsn, by_xid
        FROM pg_class c
        CROSS JOIN LATERAL (SELECT pg_partition_root(c.oid)::oid, CASE
            WHEN strait.hold_lesser_code(ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid)), false)
            THEN 'doubtful: ' || at_lsn ELSE pg_get_partition_constraintdef(c.oid) END OFFSET 0) AS now (root, bound)
        LEFT JOIN LATERAL (SELECT root, bound FROM strait.bounds WHERE relation = c.oid
                           ORDER BY number DESC LIMIT 1) AS was ON true
        WHERE c.oid = ANY (tables) AND c.relkind = 'r' AND c.relpersistence = 'p'
          AND (now.root, now.bound) IS DISTINCT FROM (was.root, was.bound)
        RETURNING number)
    SELECT max(number) FROM recorded
$$;

-- After a command on `tables`. It has locked whatever it has moved.
CREATE FUNCTION strait.follow_bounds(tables oid[], detaches boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    moved oid[] = ARRAY(
        SELECT coalesce(relid, c.oid) FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
        LEFT JOIN LATERAL pg_partition_tree(c.oid) ON true
        WHERE l.pid = pg_backend_pid() AND l.mode = 'AccessExclusiveLock' AND c.relkind IN ('r', 'p')
          AND (detaches OR c.relispartition AND (
              c.oid = ANY (tables) OR c.oid IN (SELECT partdefid FROM pg_partitioned_table))));
    last bigint;
BEGIN
    IF moved <> '{}' THEN
        last = strait.record_bounds(moved, pg_current_wal_insert_lsn(), xid(pg_current_xact_id()));
        PERFORM strait.emit(NULL, 'bounds', body => last::text) WHERE last IS NOT NULL;
    END IF;
END $$;

-- At a follower's start: forgets what every slot has passed, and takes in unknown partitions.
CREATE FUNCTION strait.tend_bounds() RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    WITH passed AS (SELECT * FROM strait.bounds WHERE lsn < (
        SELECT min(restart_lsn) FROM pg_replication_slots WHERE database = current_database()))
    DELETE FROM strait.bounds b
    WHERE (relation, number) IN (SELECT relation, number FROM passed)
      AND (EXISTS (SELECT FROM passed WHERE relation = b.relation AND number > b.number)
           OR NOT EXISTS (SELECT FROM pg_class WHERE oid = b.relation));
    SELECT strait.record_bounds(ARRAY(
        SELECT oid FROM pg_class c WHERE relispartition AND relkind = 'r'
           AND NOT EXISTS (SELECT FROM strait.bounds WHERE relation = c.oid)), '0/0', '0')
$$;

CREATE FUNCTION strait.bounded_tables() RETURNS SETOF oid
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT relation FROM strait.bounds
$$;

-- How a table stood for a change, if that is not how it stands now. The change's transaction
-- follows `after`, and has got as far as the number `reached`.
CREATE FUNCTION strait.former_bound(target oid, after pg_lsn, own xid, reached bigint)
RETURNS TABLE (root_schema name, root_name name, bound text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY SELECT n.nspname, r.relname, b.bound
    FROM (SELECT * FROM strait.bounds WHERE relation = target
             AND CASE WHEN xid = own THEN number <= reached ELSE lsn < after END
          ORDER BY number DESC LIMIT 1) b
    LEFT JOIN pg_class r ON r.oid = b.root LEFT JOIN pg_namespace n ON n.oid = r.relnamespace
    WHERE EXISTS (SELECT FROM strait.bounds WHERE relation = target AND number > b.number);
END $$;

