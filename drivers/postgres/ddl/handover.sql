-- Sets aside a schema strait that Strait's user has made. A new one takes its place, because an
-- open transaction may have put things into the old one that cannot be seen yet.
DO $$ BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('strait', 0));
    IF EXISTS (SELECT FROM pg_class WHERE relnamespace = to_regnamespace('strait')
                  AND pg_has_role(relowner, current_user, 'USAGE'))
       OR EXISTS (SELECT FROM pg_publication WHERE starts_with(pubname, 'strait_')
                     AND pg_has_role(pubowner, current_user, 'USAGE')) THEN
        RAISE 'Strait runs as a superuser in this database, and cannot share it with another user'
        USING HINT = 'Connect as that superuser, or run "strait remove" in its home first.';
    ELSIF to_regclass('strait.peers') IS NOT NULL THEN
        RAISE 'Strait resolves conflicts in this database already, with functions that a superuser cannot trust'
        USING HINT = 'Run "strait remove", then this script, and start again.';
    ELSIF to_regnamespace('strait') IS NOT NULL THEN
        ALTER SCHEMA strait RENAME TO strait_former;
    END IF;
END $$;
