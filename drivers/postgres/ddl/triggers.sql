-- Event triggers that write each DDL command into strait.events, which is published, so that the
-- command reaches the trail in order with the rows and rolls back with its savepoint. A row is
-- deleted as soon as it is written. Only the triggers can write there.
--
-- They run as a superuser, so all that they name must be a superuser's. schema.h says why it is. The
-- two-way objects may be missing, but only from a schema in which nobody else can make them.
--
-- For each follower that a command concerns, they write in this order:
--   applied on a peer, how far each Replicat there has come
--   query   the client's query string, once per transaction
--   before  a table that the command altered or dropped
--   ddl     the command
--   after   such a table that still exists
--   empty   a table whose rows changed without row events, and its columns; then
--   rows    its rows, as record literals
-- or `lost`, if they met an error, which never reaches the application. Before these comes
-- `bounds`, with the last number in strait.bounds, if the command has moved partitions.

CREATE TABLE strait.followers (
    owner text PRIMARY KEY,
    included text[] NOT NULL, -- pairs of regular expressions: schema, table
    left_out text[] NOT NULL,
    filtered text[] NOT NULL, -- these need whole old rows even if they have a key
    whole boolean NOT NULL    -- it takes every table
);

CREATE TABLE strait.events (
    owner text, kind text, relation oid, schema_name text, table_name text, root_schema text,
    root_name text, object text, tag text, place integer, facts text, body text
);

-- New tables whose DDL is followed, and whose rows wait for the Extract to load them.
CREATE TABLE strait.awaited (owner text, relation oid);

-- currval is the only state that a session keeps across a rollback.
CREATE SEQUENCE strait.outer_commands MINVALUE 0;
CREATE SEQUENCE strait.inner_commands MINVALUE 0;

-- `regexps` is as in strait.followers.
CREATE FUNCTION strait.matches(regexps text[], schema_name text, table_name text) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM generate_series(1, cardinality(regexps), 2) AS i
                   WHERE schema_name ~ regexps[i] AND table_name ~ regexps[i + 1])
$$;

CREATE FUNCTION strait.names(relation oid, OUT schema_name text, OUT table_name text,
                             OUT root_schema text, OUT root_name text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT n.nspname::text, c.relname::text, rn.nspname::text, r.relname::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_class r ON r.oid = CASE WHEN c.relispartition THEN pg_partition_root(c.oid) END
    LEFT JOIN pg_namespace rn ON rn.oid = r.relnamespace
    WHERE c.oid = relation
$$;

CREATE FUNCTION strait.selects(follower strait.followers, relation oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT follower.whole OR
           (strait.matches(follower.included, schema_name, table_name) OR
            strait.matches(follower.included, root_schema, root_name)) AND NOT
           (strait.matches(follower.left_out, schema_name, table_name) OR
            strait.matches(follower.left_out, root_schema, root_name))
    FROM strait.names(relation)
$$;

-- A snapshot that is older than the command may not show the table's place in a publication.
CREATE FUNCTION strait.publishes(owner text, relation oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid
                   WHERE r.prrelid = relation AND p.pubname::text IN (owner, owner || '_i'))
        OR current_setting('transaction_isolation') <> 'read committed'
           AND EXISTS (SELECT FROM pg_get_publication_tables(owner) WHERE relid = relation)
$$;

-- `names` are a schema, a table and any other object, for when there is no relation. A scan of
-- the table would make serializable transactions conflict.
CREATE FUNCTION strait.emit(owner text, kind text, relation oid = NULL, body text = NULL,
                            tag text = NULL, place integer = NULL, facts text = NULL,
                            names text[] = NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET enable_tidscan = on AS $$
DECLARE
    written tid;
BEGIN
    INSERT INTO strait.events 
    SELECT owner, kind, relation, coalesce(n.schema_name, names[1]), coalesce(n.table_name, names[2]),
           n.root_schema, n.root_name, names[3], tag, place, facts, body
    FROM strait.names(relation) n RETURNING ctid INTO written;
    DELETE FROM strait.events WHERE ctid = written;
END $$;

-- Counts the commands of one query string, by which the Extract picks each one's statement.
CREATE FUNCTION strait.count_command(counter regclass, query text) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stamp bigint = hashtextextended(statement_timestamp() || left(query, 4096), 0)
                   & x'7fffffffff000000'::bigint;
    last bigint;
BEGIN
    BEGIN
        last = currval(counter);
    EXCEPTION WHEN object_not_in_prerequisite_state THEN
        NULL;
    END;
    RETURN setval(counter, CASE WHEN last >> 24 = stamp >> 24 THEN last + 1 ELSE stamp END) - stamp;
END $$;

-- Gives full replica identity to a table without a usable key, and takes it back from one that
-- has gained a key. Returns the new identity if it has changed.
CREATE FUNCTION strait.identify(target oid) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    identity "char" = (SELECT relreplident FROM pg_class WHERE oid = target);
    keyed boolean = EXISTS (
        SELECT FROM pg_index i WHERE i.indrelid = target AND i.indisvalid AND i.indimmediate
           AND CASE identity WHEN 'i' THEN i.indisreplident WHEN 'n' THEN false
                             ELSE i.indisprimary END
           AND NOT EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = target
                              AND a.attnum = ANY (i.indkey) AND a.attgenerated <> ''));
    virtual boolean = EXISTS (SELECT FROM pg_attribute
                              WHERE attrelid = target AND attgenerated = 'v' AND NOT attisdropped);
    filtered boolean = EXISTS (SELECT FROM strait.followers f, strait.names(target)
                               WHERE strait.matches(f.filtered, schema_name, table_name)
                                  OR strait.matches(f.filtered, root_schema, root_name));
BEGIN
    keyed = keyed AND (virtual OR NOT filtered);
    IF identity = 'f' AND (keyed OR virtual) THEN
        DELETE FROM strait.identities i WHERE relation = target AND i.identity = 'd' AND keyless;
        IF NOT FOUND THEN
            RETURN NULL;
        END IF;
        EXECUTE format('ALTER TABLE ONLY %s REPLICA IDENTITY DEFAULT', target::regclass);
        RETURN CASE WHEN keyed THEN 'default' ELSE 'none' END;
    ELSIF identity <> 'f' AND NOT keyed THEN
        IF virtual THEN
            RETURN 'none';
        END IF;
        INSERT INTO strait.identities VALUES (target, identity, NULL, true)
        ON CONFLICT (relation) DO UPDATE SET identity = excluded.identity, keyless = true;
        EXECUTE format('ALTER TABLE ONLY %s REPLICA IDENTITY FULL', target::regclass);
        RETURN 'full';
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION strait.unpublish(target oid, owner text = NULL) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    publication text;
    left_out text[] = '{}';
BEGIN
    FOR publication IN
        SELECT p.pubname FROM strait.followers f, pg_publication p, pg_publication_rel r
        WHERE p.pubname::text IN (f.owner, f.owner || '_i') AND r.prpubid = p.oid
          AND r.prrelid = target AND f.owner = coalesce(unpublish.owner, f.owner)
    LOOP
        EXECUTE format('ALTER PUBLICATION %I DROP TABLE ONLY %s', publication, target::regclass);
        left_out = left_out || publication;
    END LOOP;
    RETURN left_out;
END $$;

-- A command that has written all of a table's rows is allowed to write them once more. A larger
-- table is loaded again instead, so that its lock is not held any longer.
CREATE FUNCTION strait.send_rows(owner text, target oid) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, YMD'
SET IntervalStyle = postgres SET TimeZone = UTC SET extra_float_digits = 3 SET bytea_output = hex
SET lc_monetary = 'C' SET row_security = off SET constraint_exclusion = off AS $$
DECLARE
    columns text;
    described text;
    literal text;
    chunk text[] = '{}';
    size bigint = 0;
BEGIN
    -- An older snapshot would not show the rows of a table that has just been attached.
    IF pg_table_size(target) > 64 * 1024 * 1024 OR
       current_setting('transaction_isolation') <> 'read committed' OR
       strait.hold_lesser_code(ARRAY[target], true) THEN
        RETURN false;
    END IF;
    SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum),
           string_agg(ROW(attname, atttypid, atttypmod)::text, '' ORDER BY attnum)
    INTO columns, described FROM pg_attribute
    WHERE attrelid = target AND attnum > 0 AND NOT attisdropped AND attgenerated = '';
    PERFORM strait.emit(owner, 'empty', target, described);
    FOR literal IN EXECUTE format('SELECT concat(ROW(%s)) FROM ONLY %s', columns, target::regclass)
    LOOP
        chunk = chunk || literal;
        size = size + octet_length(literal);
        IF size > 500000 THEN
            PERFORM strait.emit(owner, 'rows', body => array_to_string(chunk, ''));
            chunk = '{}';
            size = 0;
        END IF;
    END LOOP;
    PERFORM strait.emit(owner, 'rows', body => array_to_string(chunk, '')) WHERE size > 0;
    RETURN true;
END $$;

-- CREATE TABLE AS is followed as the table that it made: its query might give other rows.
CREATE FUNCTION strait.definition(target oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('CREATE %sTABLE %s (%s)%s', CASE relpersistence WHEN 'u' THEN 'UNLOGGED ' END,
        c.oid::regclass,
        (SELECT string_agg(format('%I %s%s', attname, format_type(atttypid, atttypmod),
                  ' COLLATE ' || nullif(attcollation, t.typcollation)::regcollation),
                ', ' ORDER BY attnum)
         FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
         WHERE attrelid = target AND attnum > 0),
        ' WITH (' || array_to_string(reloptions, ', ') || ')')
    FROM pg_class c WHERE c.oid = target
$$;

-- What the command in progress has left in a setting, which is cleared.
CREATE FUNCTION strait.take(name text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    value jsonb = coalesce(nullif(current_setting(name, true), ''), '[]');
BEGIN
    PERFORM set_config(name, '', true);
    RETURN value;
END $$;

-- The tables that the finished command is about, the named one first.
CREATE FUNCTION strait.touched(tag text) RETURNS oid[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE commands AS (SELECT * FROM pg_event_trigger_ddl_commands()),
    named (relation) AS (
        SELECT coalesce(
            (SELECT indrelid FROM pg_index WHERE classid = 'pg_class'::regclass AND indexrelid = objid),
            (SELECT tgrelid FROM pg_trigger WHERE classid = tableoid AND oid = objid),
            (SELECT polrelid FROM pg_policy WHERE classid = tableoid AND oid = objid),
            (SELECT stxrelid FROM pg_statistic_ext WHERE classid = tableoid AND oid = objid),
            (SELECT conrelid FROM pg_constraint WHERE classid = tableoid AND oid = objid),
            CASE classid WHEN 'pg_class'::regclass THEN objid END)
        FROM commands
        UNION ALL SELECT c.oid FROM commands JOIN pg_class c ON c.relnamespace = objid
        WHERE tag = 'ALTER SCHEMA' AND classid = 'pg_namespace'::regclass),
    family (relation, depth) AS (
        SELECT relation, 0 FROM named
        UNION SELECT inhrelid, depth + 1 FROM family JOIN pg_inherits ON inhparent = relation
        WHERE tag = 'ALTER TABLE')
    SELECT ARRAY(SELECT relation FROM family JOIN pg_class c ON c.oid = relation
                 WHERE relkind IN ('r', 'p') GROUP BY relation ORDER BY min(depth), relation DESC)
$$;

-- A default that was computed once for all rows, perhaps as NULL: the target would compute it anew.
CREATE FUNCTION strait.fills(tables oid[]) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, YMD'
SET IntervalStyle = postgres SET TimeZone = UTC SET extra_float_digits = 3 SET bytea_output = hex
SET lc_monetary = 'C' AS $$
    SELECT jsonb_agg(jsonb_build_object('schema', schema_name, 'name', table_name,
        'root_schema', root_schema, 'root_name', root_name, 'attname', attname,
        'value', attmissingval::text))
    FROM pg_attribute, strait.names(attrelid)
    WHERE attrelid = ANY (tables) AND NOT attisdropped AND (atthasmissing OR atthasdef
      AND attgenerated = '' AND (SELECT relkind FROM pg_class WHERE oid = attrelid) = 'r')
$$;

CREATE TYPE strait.command AS (
    tag text, place integer, body text, query text, tables oid[], dropped jsonb, rewritten jsonb,
    identities jsonb, facts jsonb, names text[]
);

-- A transaction that has added a table holds the publication until it ends, and another's new
-- table waits for that only briefly, and for less than it takes to find a deadlock.
CREATE FUNCTION strait.try_publish(owner text, publication text, target oid) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '400ms' AS $$
BEGIN
    EXECUTE format('ALTER PUBLICATION %I ADD TABLE ONLY %s', publication, target::regclass);
    RETURN true;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    INSERT INTO strait.awaited VALUES (owner, target);
    RETURN false;
END $$;

-- Whether the query may build a new table on one that the follower's target lacks.
CREATE FUNCTION strait.borrows(follower strait.followers, query text, made oid[])
RETURNS boolean LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM regexp_matches(query,
            '\m(?:like|references)\s+(?:(?:"[^"]*"|[\w$]+)\.)?(?:"([^"]*)"|([\w$]+))', 'gi') AS m
        WHERE (SELECT bool_or(relnamespace = pg_my_temp_schema()) OR NOT bool_or(
                          strait.selects(follower, oid) AND (relkind <> 'r' OR relpersistence = 'u'
                                                             OR strait.publishes(follower.owner, oid)))
               FROM pg_class WHERE relname = coalesce(m[1], lower(m[2]))::name AND oid >= 16384
                AND relkind IN ('r', 'p') AND NOT pg_is_other_temp_schema(relnamespace)
                AND oid <> ALL (made)))
$$;

-- Publishes the command's tables for one follower, and gives those whose rows must be sent.
CREATE FUNCTION strait.publish(follower strait.followers, INOUT command strait.command,
                               OUT followed oid[], OUT unsent oid[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target record;
    identity text;
    publication text;
    awaited boolean;
    makes boolean = command.tag IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE SCHEMA');
BEGIN
    followed = '{}';
    unsent = '{}';
    IF command.tag = 'CREATE TABLE' THEN
        makes = NOT strait.borrows(follower, command.query, command.tables);
    END IF;
    FOR target IN
        SELECT c.oid, c.relkind = 'r' AND c.relpersistence = 'p' AS has_rows,
               NOT makes AND strait.publishes(follower.owner, c.oid) AS published,
               strait.selects(follower, c.oid) AS selected,
               (SELECT bit_or((r ->> 1)::int) FROM jsonb_array_elements(command.rewritten) r
                WHERE (r ->> 0)::oid = c.oid) AS rewritten
        FROM unnest(command.tables) WITH ORDINALITY t JOIN pg_class c ON c.oid = t.t
        WHERE c.relpersistence <> 't' ORDER BY ordinality
    LOOP
        -- Any other selected table that is not published is one that the target may lack. The
        -- Extract finds it, and loads it with its schema.
        awaited = false;
        IF NOT target.published THEN
            CONTINUE WHEN NOT target.selected;
            IF NOT makes AND target.has_rows AND coalesce(target.rewritten & 1, 0) = 0 THEN
                awaited = (follower.owner, target.oid) IN (TABLE strait.awaited);
                CONTINUE WHEN NOT awaited;
            END IF;
        END IF;
        followed = followed || target.oid;
        CONTINUE WHEN NOT target.has_rows;

        IF NOT target.published OR command.tag IN ('ALTER TABLE', 'ALTER SCHEMA', 'DROP') THEN
            identity = coalesce(strait.identify(target.oid), command.identities ->> target.oid::text);
            command.identities = command.identities || jsonb_build_object(target.oid, identity);
            publication = follower.owner || CASE identity WHEN 'none' THEN '_i' ELSE '' END;
            IF NOT target.published THEN
                CONTINUE WHEN awaited;
                CONTINUE WHEN NOT strait.try_publish(follower.owner, publication, target.oid);
            -- pgoutput does not notice a schema's new name until the table is published afresh.
            ELSIF command.tag = 'ALTER SCHEMA' OR identity IS NOT NULL AND (identity = 'none') <>
                  strait.publishes(follower.owner || '_i', target.oid) THEN
                PERFORM strait.unpublish(target.oid, follower.owner);
                EXECUTE format('ALTER PUBLICATION %I ADD TABLE ONLY %s', publication,
                               target.oid::regclass);
            END IF;
        END IF;
        -- Reasons for a rewrite: 1 is SET LOGGED, 2 a default and 4 a new type, which converts
        -- alike everywhere unless USING says how, but wipes the record of a computed default.
        IF command.tag IN ('CREATE TABLE AS', 'SELECT INTO') OR target.rewritten & 3 <> 0 OR
           target.rewritten <> 0 AND command.query ~* '\m(using|add)\M' THEN
            unsent = unsent || target.oid;
        END IF;
    END LOOP;
END $$;

-- Each table is dropped by a statement of its own, so that it can be left out or renamed. Whether
-- that may cascade is checked on the target.
CREATE FUNCTION strait.tell_drops(follower strait.followers, command strait.command) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    gone record;
    first boolean = true;
BEGIN
    FOR gone IN
        SELECT * FROM jsonb_to_recordset(command.dropped)
                      AS d (oid oid, type text, identity text, original boolean, names text[]),
            LATERAL (SELECT command.facts -> 'dropped' ?
                            (identity || ' in publication ' || follower.owner)) AS p (published)
        WHERE type = 'table' AND (follower.whole OR published OR
              strait.matches(follower.included, names[1], names[2]) AND NOT
              strait.matches(follower.left_out, names[1], names[2]))
        ORDER BY original
    LOOP
        PERFORM strait.emit(follower.owner, 'before', gone.oid);
        CONTINUE WHEN NOT gone.original OR command.facts ->> 'tag' NOT IN ('DROP TABLE', 'DROP OWNED');
        PERFORM strait.emit(follower.owner, 'ddl', NULL, format('DROP TABLE %s%s CASCADE',
                                CASE WHEN NOT (first AND gone.published) THEN 'IF EXISTS ' END,
                                gone.identity),
                            'DROP TABLE', NULL, command.facts::text, gone.names);
        first = false;
    END LOOP;
END $$;

-- On a peer, a table stamps its writes from its first row on, whatever DDL has done to it.
CREATE FUNCTION strait.rewatch(owner text, relations oid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('strait.peers') IS NOT NULL THEN
        PERFORM strait.watch(owner, relation, false) FROM unnest(relations || ARRAY(
            SELECT DISTINCT objid FROM pg_event_trigger_ddl_commands() WHERE object_type = 'sequence'
        )) AS relation;
    END IF;
END $$;

-- On a peer, the command follows what the Replicats have applied, and must do so on other peers.
CREATE FUNCTION strait.tell_applied(extract_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('strait.peers') IS NOT NULL THEN
        PERFORM strait.emit(extract_name, 'applied', body => source_hop || ' ' || passed)
        FROM strait.peers WHERE passed IS NOT NULL AND extract_name IN (SELECT owner FROM strait.peers);
    END IF;
END $$;

-- On a peer, the others may have changed rows that the command has not met (lineage.sql). Gives the
-- command's facts. A Replicat keeps its own record, and no peer writes before the slot is there.
CREATE FUNCTION strait.tell_redefined(extract_name text, command strait.command, refilled regclass[])
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF extract_name IN (SELECT owner FROM strait.peers) AND coalesce(current_setting('strait.peer', true), '') = '' THEN
        command.facts = command.facts || jsonb_build_object('redefinition', jsonb_build_object(
            'id', gen_random_uuid(), 'refilled', refilled::text[],
            'using', command.query ~* '\musing\M' AND EXISTS (
                SELECT FROM jsonb_array_elements(command.rewritten) r WHERE (r ->> 1)::int & 4 <> 0)));
        PERFORM strait.redefine(command.facts) FROM pg_replication_slots
        WHERE slot_name = extract_name AND confirmed_flush_lsn IS NOT NULL;
    END IF;
    RETURN command.facts;
END $$;

CREATE FUNCTION strait.tell(follower strait.followers, INOUT command strait.command)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    outcome record;
    body text = command.body;
    alters boolean = command.tag IN ('ALTER TABLE', 'ALTER SCHEMA', 'DROP');
    of_table boolean = command.tag NOT IN ('DROP', 'ALTER SCHEMA', 'CREATE SCHEMA');
    target oid;
    stamp text = statement_timestamp() || md5(left(current_query(), 4096));
BEGIN
    SELECT * INTO outcome FROM strait.publish(follower, command);
    command = outcome.command;
    PERFORM strait.rewatch(follower.owner, outcome.followed);
    PERFORM strait.tell_applied(follower.owner);
    command.facts = command.facts || jsonb_build_object(
        'partial', NOT follower.whole,
        'incomplete', NOT outcome.followed @> command.tables,
        'awaiting', command.query ~* '\mreferences\M' AND EXISTS (
            SELECT FROM strait.awaited a JOIN pg_class c ON c.oid = relation
            WHERE a.owner = follower.owner AND NOT strait.publishes(a.owner, c.oid)),
        'fills', CASE command.tag WHEN 'ALTER TABLE' THEN strait.fills(outcome.followed) END,
        'tables', (SELECT jsonb_agg(jsonb_build_object('name', t::regclass::text,
                                                       'identity', command.identities -> t::text))
                   FROM unnest(outcome.followed) t));
    IF to_regclass('strait.peers') IS NOT NULL THEN
        command.facts = strait.tell_redefined(follower.owner, command, outcome.unsent);
    END IF;
    PERFORM strait.tell_drops(follower, command) WHERE command.dropped <> '[]';
    IF command.facts ->> 'tag' = 'DROP TABLE' OR
       of_table AND cardinality(outcome.followed) = 0 AND cardinality(command.tables) > 0 THEN
        RETURN;
    ELSIF command.tag IN ('CREATE TABLE AS', 'SELECT INTO') THEN
        body = strait.definition(command.tables[1]);
    END IF;

    IF body IS NULL AND stamp IS DISTINCT FROM current_setting('strait.query', true) THEN
        PERFORM strait.emit(NULL, 'query', body => current_query()),
                set_config('strait.query', stamp, true);
    END IF;
    PERFORM strait.emit(follower.owner, 'before', t) FROM unnest(outcome.followed) t WHERE alters;
    PERFORM strait.emit(follower.owner, 'ddl', CASE WHEN of_table THEN outcome.followed[1] END,
                        body, command.facts ->> 'tag',
                        CASE WHEN body IS NOT DISTINCT FROM command.body THEN command.place END,
                        command.facts::text, command.names);
    FOREACH target IN ARRAY outcome.followed LOOP
        IF target = ANY (outcome.unsent) AND NOT strait.send_rows(follower.owner, target) THEN
            PERFORM strait.emit(follower.owner, 'after', target, 'reload');
        ELSIF alters THEN
            PERFORM strait.emit(follower.owner, 'after', target);
        END IF;
    END LOOP;
END $$;

-- `context` is the call stack, whose second entry quotes a statement that a function is running.
CREATE FUNCTION strait.follow(tag text, context text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command strait.command;
    follower strait.followers;
    caller text = substring(context FROM '^[^\n]*\n(.*)$');
    routine text[] = regexp_match(caller, '^SQL function "([^\n]*)" statement (\d+)');
BEGIN
    command.tag = CASE WHEN starts_with(tag, 'DROP ') THEN 'DROP' ELSE tag END;
    command.dropped = strait.take('strait.dropped');
    command.rewritten = strait.take('strait.rewritten');
    command.identities = '{}';
    command.facts = strait.take('strait.caller') || jsonb_build_object('tag', tag);
    command.facts = command.facts || jsonb_build_object('superuser',
        (SELECT rolsuper FROM pg_roles WHERE rolname = command.facts ->> 'role'));
    IF routine IS NOT NULL THEN
        command.place = -routine[2]::int;
        SELECT CASE WHEN count(DISTINCT prosrc) = 1 THEN min(prosrc) ELSE '' END INTO command.body
        FROM pg_proc WHERE proname = routine[1];
    ELSIF tag NOT IN ('SELECT INTO', 'REINDEX') THEN
        command.body = caller;
        command.place = CASE WHEN caller IS NULL
            THEN strait.count_command('strait.outer_commands', current_query())
            ELSE strait.count_command('strait.inner_commands', caller) END;
    END IF;
    command.query = coalesce(command.body, current_query());

    -- A table that someone puts back into a follower's publication has missed changes meanwhile.
    PERFORM strait.emit(f.owner, 'after', r.prrelid, 'reload')
    FROM pg_event_trigger_ddl_commands() c
    JOIN pg_publication_rel r ON (r.tableoid, r.oid) = (c.classid, c.objid)
    JOIN pg_publication p ON p.oid = r.prpubid JOIN strait.followers f ON f.owner = p.pubname
    WHERE tag = 'ALTER PUBLICATION' AND NOT starts_with(r.prrelid::regclass::text, 'strait.');

    -- The one that carries these events has missed some, which no reload makes up for.
    PERFORM strait.emit(f.owner, 'lost', tag => tag, body => format(
        'publication %s has been altered, so earlier DDL may be missing', p.pubname))
    FROM pg_event_trigger_ddl_commands() c JOIN pg_publication p ON (p.tableoid, p.oid) = (c.classid, c.objid)
    JOIN strait.followers f ON f.owner || '_i' = p.pubname
    WHERE tag = 'ALTER PUBLICATION' AND command.query ~* '\mpublish\M';

    -- These name other servers or hold passwords, or change no definition.
    IF tag ~ 'PUBLICATION|SUBSCRIPTION|USER MAPPING|LARGE OBJECT|^REINDEX' OR
       (command.dropped = '[]' OR command.tag <> 'DROP') AND NOT EXISTS (
           SELECT FROM pg_event_trigger_ddl_commands()
           WHERE coalesce(schema_name, substring(object_identity FROM ' on (pg_temp|strait)\.'), '')
                 NOT IN ('pg_temp', 'strait') AND object_identity IS DISTINCT FROM 'strait') THEN
        RETURN;
    END IF;
    command.tables = strait.touched(tag);
    SELECT ARRAY[schema_name, NULL, substr(object_identity, coalesce(
               strpos(object_identity, '.') * (schema_name IS NOT NULL)::int + 1, 1))]
    INTO command.names FROM (
        SELECT schema_name, object_identity FROM pg_event_trigger_ddl_commands()
        UNION ALL SELECT NULL, d ->> 'identity' FROM jsonb_array_elements(command.dropped) d
        WHERE (d -> 'original')::boolean) AS objects LIMIT 1;
    command.facts = command.facts || jsonb_build_object(
        'schemas', ARRAY(SELECT DISTINCT schema_name FROM pg_event_trigger_ddl_commands()),
        'dropped', jsonb_path_query_array(command.dropped, '$[*].identity'));
    -- Dropping a type or an index can take a table's key with it.
    command.tables = command.tables || ARRAY(
        SELECT DISTINCT c.oid FROM jsonb_to_recordset(command.dropped) AS d (type text, names text[])
        JOIN pg_namespace n ON n.nspname = d.names[1]
        JOIN pg_class c ON c.relnamespace = n.oid AND c.relkind = 'r'
         AND CASE d.type WHEN 'index' THEN c.relreplident = 'i' ELSE c.relname = d.names[2] END
        WHERE command.tag = 'DROP' AND (d.type IN ('table column', 'table constraint', 'index') OR
                                        d.type = 'trigger' AND d.names[3] ~ '^strait_stamp'));
    IF tag = 'ALTER TABLE' AND command.query ~* '\mreplica\s+identity\s+full\M' THEN
        DELETE FROM strait.identities WHERE relation = command.tables[1];
    END IF;
    IF command.tag IN ('CREATE TABLE', 'ALTER TABLE', 'DROP') AND EXISTS (SELECT FROM pg_partitioned_table) THEN
        PERFORM strait.follow_bounds(command.tables, command.query ~* '\mdetach\M');
    END IF;
    FOR follower IN SELECT f.* FROM strait.followers f JOIN pg_publication ON pubname = f.owner LOOP
        command = strait.tell(follower, command);
    END LOOP;
END $$;

-- PostgreSQL refuses SET UNLOGGED for a published table, so one that the query may name is taken
-- out for the length of the command, under the lock that the command is about to take.
CREATE FUNCTION strait.release(query text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    caller jsonb = current_setting('strait.caller');
    name text;
    target oid;
    released jsonb = '[]';
BEGIN
    FOR name IN SELECT (regexp_matches(query,
        'table\s+(?:if\s+exists\s+)?(?:only\s+)?((?:"[^"]*"|[\w$]|\s*\.\s*)+)[^;]*\mset\s+unlogged',
        'gi'))[1]
    LOOP
        PERFORM set_config('search_path', caller -> 'settings' ->> 'search_path', true);
        target = pg_catalog.to_regclass(name);
        PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
        CONTINUE WHEN NOT EXISTS (SELECT FROM pg_class
                                  WHERE oid = target AND pg_has_role(caller ->> 'role', relowner, 'USAGE'));
        EXECUTE format('LOCK ONLY %s', target::regclass);
        released = released || (SELECT coalesce(jsonb_agg(jsonb_build_array(target, p)), '[]')
                                FROM unnest(strait.unpublish(target)) p);
    END LOOP;
    RETURN released;
END $$;

CREATE FUNCTION strait.restore(released jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('ALTER PUBLICATION %I ADD TABLE ONLY %s', r ->> 1, c.oid::regclass)
        FROM jsonb_array_elements(released) r JOIN pg_class c ON c.oid = (r ->> 0)::oid
        WHERE c.relpersistence = 'p' AND r ->> 1 IN (SELECT unnest(ARRAY[owner, owner || '_i'])
                                                     FROM strait.followers)
          AND pg_has_role(current_setting('strait.caller')::jsonb ->> 'role', relowner, 'USAGE')
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- Runs as the caller and under the caller's search_path, to record both, so it names everything
-- in full. Its trigger fires just before strait.on_event's, and overwrites anything planted.
CREATE FUNCTION strait.note_caller() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.set_config('strait.caller', pg_catalog.jsonb_build_object(
        'role', current_user,
        'settings', pg_catalog.jsonb_build_object(
            'search_path', pg_catalog.array_to_string(ARRAY(
                SELECT pg_catalog.quote_ident(name)
                FROM pg_catalog.unnest(pg_catalog.current_schemas(false)) AS name
                WHERE NOT pg_catalog.starts_with(name, 'pg_temp')), ', '),
            'TimeZone', pg_catalog.current_setting('TimeZone'),
            'DateStyle', pg_catalog.current_setting('DateStyle'),
            'IntervalStyle', pg_catalog.current_setting('IntervalStyle'),
            'extra_float_digits', pg_catalog.current_setting('extra_float_digits'),
            'bytea_output', pg_catalog.current_setting('bytea_output'),
            'standard_conforming_strings', pg_catalog.current_setting('standard_conforming_strings')
        ))::pg_catalog.text, true)
    WHERE coalesce(pg_catalog.current_setting('strait.busy', true), '') OPERATOR(pg_catalog.=) '';
END $$;

-- strait.busy is set while the triggers run commands of their own, and strait.extensions counts
-- the extension scripts that are running. It writes nothing at a command's start, which DROP INDEX
-- CONCURRENTLY forbids.
CREATE FUNCTION strait.on_event() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lc_messages = 'C'
SET lock_timeout = 0 -- the session's own would lose the command to a moment's wait, as for VACUUM
SET client_min_messages = error AS $$
DECLARE
    context text;
    scripts integer;
BEGIN
    IF current_setting('strait.busy', true) <> '' THEN
        RETURN;
    END IF;
    GET DIAGNOSTICS context = PG_CONTEXT;
    scripts = coalesce(nullif(current_setting('strait.extensions', true), ''), '0');
    IF TG_TAG IN ('CREATE EXTENSION', 'ALTER EXTENSION') AND starts_with(TG_EVENT, 'ddl_command') THEN
        scripts = scripts + CASE TG_EVENT WHEN 'ddl_command_start' THEN 1 ELSE -1 END;
        PERFORM set_config('strait.extensions', scripts::text, true);
    END IF;
    IF scripts > 0 THEN
        RETURN;
    END IF;

    PERFORM set_config('strait.busy', 'on', true);
    CASE TG_EVENT
    WHEN 'ddl_command_start' THEN
        IF TG_TAG = 'ALTER TABLE' AND context || current_query() ~* '\mset\s+unlogged' THEN
            PERFORM set_config('strait.released',
                               strait.release(context || ';' || current_query())::text, true);
        END IF;
    WHEN 'table_rewrite' THEN
        PERFORM set_config('strait.rewritten', (strait.take('strait.rewritten') || jsonb_build_array(
            jsonb_build_array(pg_event_trigger_table_rewrite_oid(),
                              pg_event_trigger_table_rewrite_reason())))::text, true);
    WHEN 'sql_drop' THEN
        PERFORM set_config('strait.dropped', jsonb_agg(jsonb_build_object(
            'oid', objid, 'type', object_type, 'identity', object_identity, 'original', original,
            'names', address_names))::text, true)
        FROM pg_event_trigger_dropped_objects()
        WHERE NOT is_temporary AND coalesce(schema_name, address_names[1], '') !~ '^(pg_temp|strait$)'
        HAVING bool_or(original) OR TG_TAG !~ '^DROP ';
    ELSE
        PERFORM strait.restore(strait.take('strait.released'));
        PERFORM strait.follow(TG_TAG, context);
    END CASE;
    PERFORM set_config('strait.busy', '', true);
EXCEPTION WHEN OTHERS THEN
    BEGIN
        PERFORM strait.emit(NULL, 'lost', body => SQLERRM, tag => TG_TAG);
    EXCEPTION WHEN OTHERS THEN
        NULL;
    END;
END $$;

-- Default privileges must not open any of this to anyone.
CREATE FUNCTION strait.close_off(relations oid[], functions oid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('REVOKE ALL ON %s FROM %s', object,
                      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM (SELECT oid::regclass::text, relacl, relowner FROM pg_class WHERE oid = ANY (relations)
              UNION ALL
              SELECT 'FUNCTION ' || oid::regprocedure, coalesce(proacl, acldefault('f', proowner)),
                     proowner
              FROM pg_proc WHERE oid = ANY (functions)
             ) AS o (object, acl, owner), aclexplode(acl)
        WHERE grantee <> owner
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

SELECT FROM strait.close_off(
    '{strait.events, strait.followers, strait.awaited, strait.bounds, strait.identities,
      strait.outer_commands, strait.inner_commands}'::regclass[]::oid[],
    ARRAY(SELECT oid FROM pg_proc
          WHERE pronamespace = 'strait'::regnamespace AND xmin = xid(pg_current_xact_id())));

CREATE EVENT TRIGGER strait_caller_start ON ddl_command_start WHEN TAG IN ('ALTER TABLE')
    EXECUTE FUNCTION strait.note_caller();
CREATE EVENT TRIGGER strait_caller_end ON ddl_command_end EXECUTE FUNCTION strait.note_caller();
CREATE EVENT TRIGGER strait_command_start ON ddl_command_start
    WHEN TAG IN ('ALTER TABLE', 'CREATE EXTENSION', 'ALTER EXTENSION')
    EXECUTE FUNCTION strait.on_event();
CREATE EVENT TRIGGER strait_command_rewrite ON table_rewrite EXECUTE FUNCTION strait.on_event();
CREATE EVENT TRIGGER strait_command_drop ON sql_drop EXECUTE FUNCTION strait.on_event();
CREATE EVENT TRIGGER strait_command_end ON ddl_command_end EXECUTE FUNCTION strait.on_event();

-- Sessions in replica role must not escape them.
ALTER EVENT TRIGGER strait_caller_start ENABLE ALWAYS;
ALTER EVENT TRIGGER strait_caller_end ENABLE ALWAYS;
ALTER EVENT TRIGGER strait_command_start ENABLE ALWAYS;
ALTER EVENT TRIGGER strait_command_rewrite ENABLE ALWAYS;
ALTER EVENT TRIGGER strait_command_drop ENABLE ALWAYS;
ALTER EVENT TRIGGER strait_command_end ENABLE ALWAYS;
