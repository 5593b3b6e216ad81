-- What every schema strait has.

CREATE TABLE strait.format (version integer PRIMARY KEY);

-- Whether these relations, their indexes or their statistics hold a function or operator of a role
-- that lacks the current one's rights. PostgreSQL runs such code as whoever plans a query on a table,
-- or first reads a partition key. What an old snapshot does not show is taken to be such.
CREATE FUNCTION strait.hold_lesser_code(relations oid[], with_parts boolean) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH parts (class, id) AS (
        SELECT 'pg_class'::regclass, unnest(relations)
        UNION ALL SELECT 'pg_class'::regclass, indexrelid FROM pg_index WHERE with_parts AND indrelid = ANY (relations)
        UNION ALL SELECT tableoid, oid FROM pg_statistic_ext WHERE with_parts AND stxrelid = ANY (relations))
    SELECT with_parts AND current_setting('transaction_isolation') <> 'read committed'
        OR EXISTS (SELECT unnest(relations) EXCEPT SELECT oid FROM pg_class WHERE oid = ANY (relations))
        OR EXISTS (SELECT FROM parts JOIN pg_depend ON (classid, objid) = (class, id)
                   WHERE refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass) AND pg_has_role(
                       CASE refclassid WHEN 'pg_proc'::regclass
                           THEN (SELECT proowner FROM pg_proc WHERE oid = refobjid)
                           ELSE (SELECT oprowner FROM pg_operator WHERE oid = refobjid) END,
                       current_user, 'USAGE') IS NOT TRUE)
$$;
