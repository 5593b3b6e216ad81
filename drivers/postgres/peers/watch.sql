-- The triggers strait_stamp and strait_stamp_all, by which no write to a peer's table is missed.
-- From the moment that a Replicat makes or loads a table it is held: they refuse writes. Once the
-- database's own Extract captures it, it is watched: they stamp them. They fire in replica role
-- too, and know a Replicat's sessions by the setting strait.peer, which holds its name.

CREATE FUNCTION strait.attach(target regclass, for_rows text, for_all text, statements text,
                              peer_test text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format($sql$
        CREATE OR REPLACE TRIGGER strait_stamp AFTER INSERT OR UPDATE OR DELETE ON %1$s FOR EACH ROW
        WHEN (coalesce(current_setting('strait.peer', true), '') %4$s) EXECUTE FUNCTION %2$s();
        CREATE OR REPLACE TRIGGER strait_stamp_all BEFORE %5$s ON %1$s
        WHEN (coalesce(current_setting('strait.peer', true), '') %4$s) EXECUTE FUNCTION %3$s();
        ALTER TABLE ONLY %1$s ENABLE ALWAYS TRIGGER strait_stamp, ENABLE ALWAYS TRIGGER strait_stamp_all
    $sql$, target, for_rows, for_all, peer_test, statements);
    INSERT INTO strait.shapes VALUES (target, strait.shape(target), strait.is_held(target))
    ON CONFLICT (relation) DO UPDATE SET held = excluded.held;
END $$;

CREATE FUNCTION strait.is_armed(target oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT count(*) = 2 FROM pg_trigger WHERE tgrelid = target AND tgenabled = 'A'
               AND tgname IN ('strait_stamp', 'strait_stamp_all'));
END $$;

-- Another Replicat is made to give way, and comes again.
CREATE FUNCTION strait.held() RETURNS trigger LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('strait.peer', true) <> '' THEN
        PERFORM pg_sleep(0.1);
        RAISE lock_not_available;
    END IF;
    RAISE read_only_sql_transaction USING HINT = 'Run "strait wait", and try again.',
        MESSAGE = TG_RELID::regclass || ' takes no writes here until Strait has loaded it and captures it';
END $$;

CREATE FUNCTION strait.is_held(target oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_trigger WHERE tgrelid = target AND tgfoid = 'strait.held'::regproc);
END $$;

-- For a Replicat: holds a table, or each of its partitions.
CREATE FUNCTION strait.hold(target regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    busy text = coalesce(current_setting('strait.busy', true), '');
BEGIN
    PERFORM set_config('strait.busy', 'on', true);
    PERFORM strait.attach(oid, 'strait.held', 'strait.held', 'INSERT OR UPDATE OR DELETE OR TRUNCATE',
                          format('<> %L', current_setting('strait.peer')))
    FROM pg_class WHERE oid = ANY (ARRAY(SELECT target UNION SELECT relid FROM pg_partition_tree(target))::oid[])
     AND relkind = 'r' AND relpersistence = 'p' AND NOT (strait.is_held(oid) AND strait.is_armed(oid));
    PERFORM set_config('strait.busy', busy, true);
END $$;

-- DDL on a held table is not captured either.
CREATE FUNCTION strait.hold_definitions() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name text;
BEGIN
    IF concat(current_setting('strait.peer', true), current_setting('strait.busy', true)) <> '' THEN
        RETURN;
    ELSIF TG_EVENT = 'sql_drop' THEN
        SELECT object_identity INTO name FROM pg_event_trigger_dropped_objects()
        JOIN strait.shapes ON (classid, objid) = ('pg_class'::regclass, relation) WHERE held;
    ELSE
        SELECT relation::regclass INTO name FROM pg_event_trigger_ddl_commands() c, LATERAL (
            SELECT c.objid WHERE c.classid = 'pg_class'::regclass
            UNION ALL SELECT refobjid FROM pg_depend d WHERE (d.classid, d.objid, refclassid, deptype) =
                (c.classid, c.objid, 'pg_class'::regclass, 'a') AND TG_TAG LIKE 'CREATE %'
            UNION ALL SELECT d.objid FROM pg_depend d
            WHERE (refclassid, refobjid, d.classid) = (c.classid, c.objid, 'pg_class'::regclass)
              AND c.classid <> 'pg_class'::regclass) AS t (relation)
        WHERE strait.is_held(relation);
    END IF;
    IF FOUND THEN
        RAISE read_only_sql_transaction USING
            MESSAGE = name || ' cannot be altered here until Strait has loaded it and captures it',
            HINT = 'Run "strait wait", and try again. To alter it here alone, SET strait.busy = on.';
    END IF;
END $$;

DO $$ BEGIN
    IF current_setting('is_superuser') = 'on' THEN
        CREATE EVENT TRIGGER strait_hold ON ddl_command_end
            WHEN TAG IN ('ALTER TABLE', 'ALTER TYPE', 'ALTER DOMAIN', 'ALTER SCHEMA', 'CREATE INDEX',
                         'CREATE TRIGGER', 'CREATE POLICY', 'CREATE RULE')
            EXECUTE FUNCTION strait.hold_definitions();
        CREATE EVENT TRIGGER strait_hold_drop ON sql_drop EXECUTE FUNCTION strait.hold_definitions();
        ALTER EVENT TRIGGER strait_hold ENABLE ALWAYS;
        ALTER EVENT TRIGGER strait_hold_drop ENABLE ALWAYS;
    END IF;
END $$;

-- A stamp exceeds the one that it replaces even if that came from a faster clock, so a change
-- beats all that it has seen.
CREATE FUNCTION strait.stamp_sql(rows_sql text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'INSERT INTO strait.versions AS v (relation, key, stamp) ' || rows_sql || '
            ON CONFLICT (relation, key) DO UPDATE SET previous = v.stamp, node = excluded.node,
                stamp = greatest(excluded.stamp, v.stamp + interval ''1 microsecond'')'
$$;

-- DDL that the event triggers do not count among the application's.
CREATE FUNCTION strait.run_unseen(statements text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    busy text = coalesce(current_setting('strait.busy', true), '');
BEGIN
    PERFORM set_config('strait.busy', 'on', true);
    EXECUTE statements;
    PERFORM set_config('strait.busy', busy, true);
END $$;

-- A TRUNCATE says which rows it takes: by their keys' stamps, or else by their hashes. A first row
-- in strait.corrections tells that the list is there, even if it is empty.
CREATE FUNCTION strait.stamp_all() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET row_security = off
SET constraint_exclusion = off AS $$
DECLARE
    key_sql text = strait.key_sql(TG_RELID);
    owner name = coalesce((SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = TG_RELID), session_user);
    as_owner boolean = (SELECT rolsuper FROM pg_roles WHERE rolname = current_user)
                       AND strait.hold_lesser_code(ARRAY[TG_RELID], true);
    rows_sql text = 'ONLY ' || TG_RELID::regclass;
    reader text = format('strait.run_%s()', pg_backend_pid());
BEGIN
    -- The table's code then runs as its owner, and leaves no search path behind for the rest.
    IF as_owner THEN
        PERFORM strait.run_unseen(format(
            'CREATE FUNCTION %1$s RETURNS SETOF %2$s LANGUAGE plpgsql SECURITY DEFINER AS %3$L;
             ALTER FUNCTION %1$s OWNER TO %4$I', reader, format('%I.%I', TG_TABLE_SCHEMA, TG_TABLE_NAME),
            format('BEGIN RETURN QUERY TABLE %s; SET LOCAL search_path = pg_catalog, pg_temp; END', rows_sql),
            owner));
        rows_sql = reader;
    END IF;
    INSERT INTO strait.corrections VALUES (TG_RELID, md5('')::uuid, now(), '', '{"copies": 0}');
    EXECUTE CASE WHEN key_sql IS NOT NULL
        THEN strait.stamp_sql(format('SELECT DISTINCT $1, %s, $2 FROM %s AS strait_row',
                                     key_sql, rows_sql))
        ELSE format($sql$ INSERT INTO strait.corrections
                          SELECT $1, strait.key_hash(ROW(strait_row.*)), $2, '', jsonb_build_object('copies', count(*))
                          FROM %s AS strait_row GROUP BY 2 $sql$, rows_sql) END
    USING TG_RELID, clock_timestamp();
    PERFORM strait.run_unseen('DROP FUNCTION ' || reader) WHERE as_owner;
    DELETE FROM strait.corrections;
    RETURN NULL;
END $$;

-- It is called immutable so that it runs once for a plan, which DDL on the table invalidates.
CREATE FUNCTION strait.key_definition(target oid) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key oid = strait.key_index(target);
BEGIN
    RETURN concat(key, ' ', pg_get_indexdef(key), ';');
END $$;

-- Each table has a trigger function of its own, whose statements are planned once. After DDL that
-- it has not been told of, it looks the key up for each row, so that no DDL can make it fail.
CREATE FUNCTION strait.stamper_sql(target oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format($sql$
        DECLARE
            old_key uuid;
            new_key uuid;
        BEGIN
            IF strait.key_definition(%L::oid) = %L THEN
                IF TG_OP <> 'INSERT' THEN old_key = %s; END IF;
                IF TG_OP <> 'DELETE' THEN new_key = %s; END IF;
            ELSE
                EXECUTE format('SELECT CASE WHEN $3 <> ''INSERT'' THEN %%s END,
                                       CASE WHEN $3 <> ''DELETE'' THEN %%s END',
                               coalesce(strait.key_sql(TG_RELID, '($1)'), 'NULL'),
                               coalesce(strait.key_sql(TG_RELID, '($2)'), 'NULL'))
                INTO old_key, new_key USING OLD, NEW, TG_OP;
            END IF;
            IF old_key IS NOT NULL THEN %s; END IF;
            IF new_key IS NOT NULL AND new_key IS DISTINCT FROM old_key THEN %s; END IF;
            RETURN NULL;
        END $sql$, target, strait.key_definition(target),
        coalesce(strait.key_sql(target, 'OLD'), 'NULL'), coalesce(strait.key_sql(target, 'NEW'), 'NULL'),
        strait.stamp_sql('VALUES (TG_RELID, old_key, clock_timestamp())'),
        strait.stamp_sql('VALUES (TG_RELID, new_key, clock_timestamp())'))
$$;

CREATE FUNCTION strait.has_stamper(target oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    definition text = quote_literal(strait.key_definition(target));
BEGIN
    RETURN EXISTS (SELECT FROM pg_proc WHERE pronamespace = 'strait'::regnamespace
                      AND proname = ('stamp_' || target)::name AND strpos(prosrc, definition) > 0);
END $$;

-- Puts what this database does next after all that its Replicats have applied (precedence.h).
CREATE FUNCTION strait.announce_applied() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO strait.corrections (stamp, node)
    SELECT now(), source_hop || ' ' || passed FROM strait.peers WHERE passed IS NOT NULL;
    DELETE FROM strait.corrections;
$$;

-- For an Extract and its event triggers: brings a table's triggers and sequences, or a sequence,
-- up to date. A held table stays so unless `opening`.
CREATE FUNCTION strait.watch(extract_name text, target oid, opening boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    peer strait.peers = (SELECT p FROM strait.peers p WHERE owner = extract_name);
    stamper text = 'strait.stamp_' || target;
    name text = (SELECT format('%I.%I', nspname, relname) FROM pg_class c
                 JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = target);
    kind "char" = (SELECT relkind FROM pg_class WHERE oid = target AND relpersistence = 'p');
    held boolean = strait.is_held(target);
BEGIN
    IF peer.owner IS NULL OR kind IS NULL OR held AND NOT opening THEN
        RETURN;
    END IF;
    IF held THEN
        -- Its load has built its key since, and must reach the other peers before its writes do.
        UPDATE strait.shapes SET shape = strait.shape(target) WHERE relation = target;
        PERFORM strait.announce_applied();
    END IF;
    IF peer.place IS NOT NULL THEN
        PERFORM strait.share_sequences(peer, target);
    END IF;
    IF kind = 'r' AND NOT strait.has_stamper(target) THEN
        -- Of two sessions that replace a function at once, one fails.
        EXECUTE format('LOCK ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', name);
        EXECUTE format('CREATE OR REPLACE FUNCTION %1$s() RETURNS trigger LANGUAGE plpgsql
                            SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS %2$L;
                        REVOKE ALL ON FUNCTION %1$s FROM PUBLIC', stamper, strait.stamper_sql(target));
    END IF;
    IF kind = 'r' AND (held OR NOT strait.is_armed(target)) THEN
        PERFORM strait.attach(target, stamper, 'strait.stamp_all', 'TRUNCATE', format('= %L', ''));
    END IF;
END $$;

CREATE FUNCTION strait.drop_stamper(number oid, cascades boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('DROP FUNCTION strait.stamp_%s() %s', number, CASE WHEN cascades THEN 'CASCADE' END);
END $$;

REVOKE ALL ON FUNCTION strait.stamp_all, strait.hold_definitions, strait.watch, strait.drop_stamper,
    strait.publish_versions FROM PUBLIC;
