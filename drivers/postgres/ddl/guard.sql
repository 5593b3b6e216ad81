-- Strait's user creates its working tables and functions beside those that run as a superuser.
-- Everything that the latter name exists by now, so only an overload could take a call away from
-- them: a function of the same name, or a type, which can be called like one. A range type's
-- constructors belong to a superuser, whoever has made it.
CREATE FUNCTION strait.guard() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    here oid = to_regnamespace('strait');
    stranger name;
BEGIN
    SELECT proname INTO stranger FROM pg_proc
    WHERE pronamespace = here AND proname !~ '^(run_\d+|as_\d+|strait_fence_.*)$'
      AND (NOT pg_has_role(proowner, current_user, 'USAGE')
           OR prolang = (SELECT oid FROM pg_language WHERE lanname = 'internal'))
    UNION ALL SELECT typname FROM pg_depend JOIN pg_type t ON (t.tableoid, t.oid) = (classid, objid)
    WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, here)
      AND NOT pg_has_role(typowner, current_user, 'USAGE');
    IF FOUND THEN
        RAISE insufficient_privilege USING HINT = 'Put it into another schema.',
            MESSAGE = format('%I cannot be in the schema strait, whose code runs as a superuser', stranger);
    END IF;
END $$;

CREATE EVENT TRIGGER strait_guard ON ddl_command_end EXECUTE FUNCTION strait.guard();
ALTER EVENT TRIGGER strait_guard ENABLE ALWAYS;

SELECT FROM strait.close_off(ARRAY(SELECT oid FROM pg_class WHERE relnamespace = 'strait'::regnamespace),
                             ARRAY(SELECT oid FROM pg_proc WHERE pronamespace = 'strait'::regnamespace AND prosecdef));

-- What is in a schema that was set aside moves over, and stays its owner's. Only the rows of
-- identities are taken over, from a table that is so plain that reading it runs nobody's code.
DO $$
DECLARE
    former oid = to_regnamespace('strait_former');
    statement text;
BEGIN
    IF to_regclass('strait_former.identities') IS NOT NULL THEN
        LOCK strait_former.identities;
        IF NOT EXISTS (
            SELECT FROM pg_class c WHERE oid = 'strait_former.identities'::regclass
               AND relkind = 'r' AND NOT relhasrules AND NOT relispartition AND relchecks = 0
               AND NOT relrowsecurity AND NOT EXISTS (
                   SELECT FROM pg_index WHERE indrelid = c.oid AND coalesce(indexprs, indpred) IS NOT NULL
                   UNION ALL SELECT FROM pg_statistic_ext WHERE stxrelid = c.oid)
               AND ARRAY(SELECT atttypid::regtype FROM pg_attribute
                         WHERE attrelid = c.oid AND attnum > 0 AND attgenerated = '' ORDER BY attnum)
                   = '{regclass,\"char\",name,boolean}' AND relnatts = 4) THEN
            RAISE 'strait.identities is not as Strait made it'
            USING HINT = 'Run "strait remove", then this script, and start again.';
        END IF;
        INSERT INTO strait.identities SELECT * FROM ONLY strait_former.identities;
    END IF;
    IF former IS NOT NULL THEN
        DROP TABLE IF EXISTS strait_former.format, strait_former.identities;
        DROP FUNCTION IF EXISTS strait_former.hold_lesser_code;
        FOR statement IN
            SELECT format('ALTER TABLE %s SET SCHEMA strait', oid::regclass) FROM pg_class c
            WHERE relnamespace = former AND relkind IN ('r', 'S') AND NOT EXISTS (
                SELECT FROM pg_depend WHERE (classid, objid) = (c.tableoid, c.oid) AND deptype IN ('a', 'i'))
            UNION ALL SELECT format('ALTER ROUTINE %s SET SCHEMA strait', oid::regprocedure) FROM pg_proc
            WHERE pronamespace = former
        LOOP
            EXECUTE statement;
        END LOOP;
        DROP SCHEMA strait_former;
    END IF;
END $$;
