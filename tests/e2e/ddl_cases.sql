-- Each case runs in a schema of its own, which is first on its search_path. A line of two dashes
-- ends a query string; a string of several statements reaches the server as one.

-- case: columns
CREATE TABLE item (id int PRIMARY KEY, label text, seen timestamp);
INSERT INTO item SELECT g, 'l' || g, '2020-03-01' FROM generate_series(1, 50) g;
--
ALTER TABLE item ADD weight int NOT NULL DEFAULT 3, ADD note text;
UPDATE item SET note = 'n' WHERE id < 5;
ALTER TABLE item RENAME label TO title;
UPDATE item SET title = 'x;y' WHERE id = 7;
ALTER TABLE item DROP weight;
ALTER TABLE item ALTER id TYPE bigint;
INSERT INTO item VALUES (5000000000, 'big');
--
SET timezone = 'Pacific/Auckland';
ALTER TABLE item ALTER seen TYPE timestamptz;

-- case: computed_defaults
CREATE TABLE item (id int PRIMARY KEY, ratio float8);
INSERT INTO item SELECT g, g / 7.0 FROM generate_series(1, 300) g;
--
ALTER TABLE item ADD made timestamptz DEFAULT now(), ADD tags text[] DEFAULT ARRAY[now()::text];
UPDATE item SET made = '2001-01-01' WHERE id = 1;
ALTER TABLE item ADD other int;
--
ALTER TABLE item ADD token uuid DEFAULT gen_random_uuid() UNIQUE, ADD odd text DEFAULT E'a"\\b,()';
--
ALTER TABLE item ALTER ratio TYPE numeric USING ratio + random();
--
ALTER TABLE item ADD ticket int GENERATED ALWAYS AS IDENTITY, ADD twice int
    GENERATED ALWAYS AS (id * 2) STORED;
UPDATE item SET other = 1 WHERE id % 2 = 0;
--
ALTER TABLE item ADD stamp timestamptz DEFAULT now(), ALTER other TYPE bigint
--
ALTER TABLE item ADD port int DEFAULT inet_server_port()

-- case: one_string
CREATE TABLE journal (entry text); INSERT INTO journal VALUES ('CREATE TABLE no (a int);');
/* ALTER TABLE journal /* nested */ ADD never int; */ CREATE ROLE one_string_role;
GRANT one_string_role TO postgres; -- DROP TABLE journal;
CREATE TABLE "semi;colon" (id int PRIMARY KEY, t text DEFAULT $x$;$$'$x$, u text DEFAULT E'\';');
CREATE TEMP TABLE scratch (a int); CREATE INDEX ON scratch (a); DROP TABLE scratch;
CREATE TABLE IF NOT EXISTS journal (a int); DROP TABLE IF EXISTS nothing;
CREATE FUNCTION pick(a int) RETURNS int BEGIN ATOMIC SELECT 1; SELECT CASE WHEN a > 0 THEN 1 END; END;
CREATE RULE twice AS ON DELETE TO "semi;colon" DO ALSO (SELECT 1; SELECT 2);
DROP ROLE one_string_role;
SELECT 1 AS a INTO selected; ALTER TABLE selected ADD b int;
INSERT INTO "semi;colon" VALUES (1); UPDATE journal SET entry = 'changed';

-- case: inside_code
CREATE TABLE journal (entry int);
CREATE FUNCTION make(name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO journal VALUES (1);
    EXECUTE format('CREATE TABLE %1$I (id int PRIMARY KEY); CREATE INDEX ON %1$I ((id + 1))', name);
    EXECUTE format('INSERT INTO %I VALUES (1); ALTER TABLE %1$I ADD "Last" int', name);
    EXECUTE format('ALTER TABLE %I RENAME "Last" TO "Final"', name);
END $$;
CREATE FUNCTION widen() RETURNS void LANGUAGE sql
    AS 'INSERT INTO journal VALUES (2); ALTER TABLE journal ADD more int';
--
SELECT make('One'), make('two');
--
DO $$ BEGIN
    FOR i IN 1..3 LOOP
        CREATE TABLE again (id int); INSERT INTO again VALUES (i); DROP TABLE again;
    END LOOP;
    BEGIN
        ALTER TABLE journal ADD undone int; PERFORM 1 / 0;
    EXCEPTION WHEN division_by_zero THEN ALTER TABLE two ADD instead int;
    END;
END $$;
--
SELECT widen();

-- case: savepoints
CREATE TABLE item (id int PRIMARY KEY);
--
BEGIN; INSERT INTO item VALUES (1); SAVEPOINT s; ALTER TABLE item ADD undone int;
INSERT INTO item VALUES (2, 2); ROLLBACK TO s; ALTER TABLE item ADD kept text;
INSERT INTO item VALUES (3, 'k'); COMMIT;
BEGIN; DROP TABLE item; ROLLBACK; ALTER TABLE item ADD last int;

-- case: copies
CREATE TABLE origin AS SELECT g AS id, random() AS r, ''::text COLLATE "C" AS empty,
    NULL::int[] AS nothing FROM generate_series(1, 20000) g;
UPDATE origin SET r = 0 WHERE id < 3;
--
CREATE TABLE shaped (LIKE origin INCLUDING ALL);
CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM origin;
CREATE UNIQUE INDEX ON total (n);
--
DELETE FROM origin WHERE id > 100; REFRESH MATERIALIZED VIEW CONCURRENTLY total;
--
CREATE TEMP TABLE mould (id int PRIMARY KEY, v text DEFAULT 'v');
CREATE STATISTICS of_mould ON id, v FROM mould;
CREATE TABLE moulded (LIKE mould INCLUDING ALL, r int REFERENCES computed_defaults.item);
INSERT INTO moulded VALUES (1);
CREATE TABLE brief (LIKE mould); DROP TABLE brief, mould;

-- case: indexes
CREATE TABLE item (id int NOT NULL, v int); INSERT INTO item VALUES (1, 1), (2, 2);
--
CREATE INDEX CONCURRENTLY item_v ON item (v)
--
CREATE UNIQUE INDEX CONCURRENTLY item_id ON item (id)
--
ALTER TABLE item ADD PRIMARY KEY USING INDEX item_id; UPDATE item SET v = 3 WHERE id = 1;
--
REINDEX TABLE CONCURRENTLY item
--
DROP INDEX CONCURRENTLY item_v
--
ALTER TABLE item DROP CONSTRAINT item_id; UPDATE item SET v = 4 WHERE id = 2;

-- case: types
CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TYPE spot AS (x int, y int);
CREATE TABLE item (id positive PRIMARY KEY, m mood, s spot); INSERT INTO item VALUES (1, 'calm', '(1,2)');
--
ALTER TYPE mood ADD VALUE 'keen'
--
INSERT INTO item VALUES (2, 'keen'); ALTER TYPE mood RENAME VALUE 'calm' TO 'still';
INSERT INTO item VALUES (3, 'still'); ALTER TYPE spot ADD ATTRIBUTE z int;
UPDATE item SET s = '(1,2,3)' WHERE id = 3;
--
DROP DOMAIN positive CASCADE; UPDATE item SET m = 'keen';

-- case: swap
CREATE TABLE item (id int PRIMARY KEY, v int); INSERT INTO item VALUES (1, 1);
--
CREATE TABLE item_new (LIKE item INCLUDING ALL, extra int); INSERT INTO item_new TABLE item;
ALTER TABLE item RENAME TO item_old; ALTER TABLE item_new RENAME TO item;
INSERT INTO item VALUES (2, 2, 2); UPDATE item_old SET v = 9;
--
CREATE SCHEMA swap_attic; ALTER TABLE item_old SET SCHEMA swap_attic;
INSERT INTO swap_attic.item_old VALUES (5, 5); ALTER SCHEMA swap_attic RENAME TO swap_loft;
INSERT INTO swap_loft.item_old VALUES (6, 6);
CREATE SCHEMA swap_gone CREATE TABLE inside (a int); INSERT INTO swap_gone.inside VALUES (1);
UPDATE swap_gone.inside SET a = 2;
--
DROP SCHEMA swap_gone CASCADE

-- case: partitions
CREATE TABLE event (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF event FOR VALUES FROM (0) TO (10);
CREATE TABLE middle PARTITION OF event FOR VALUES FROM (10) TO (20);
INSERT INTO event VALUES (1), (11);
--
CREATE UNLOGGED TABLE high (id int PRIMARY KEY, v text); INSERT INTO high VALUES (21);
--
ALTER TABLE high SET LOGGED; ALTER TABLE event ATTACH PARTITION high FOR VALUES FROM (20) TO (30);
ALTER TABLE event ADD stamp timestamptz DEFAULT now(), ADD r float8;
ALTER TABLE event ADD q float8 DEFAULT random(); UPDATE event SET id = 22 WHERE id = 11;
--
ALTER TABLE event DETACH PARTITION low CONCURRENTLY
--
ALTER TABLE low DROP CONSTRAINT IF EXISTS low_id_check; INSERT INTO low VALUES (50);
DROP TABLE middle;
--
CREATE TABLE rest PARTITION OF event DEFAULT; INSERT INTO event VALUES (35), (45);
--
CREATE TEMP TABLE moved AS TABLE rest; TRUNCATE rest;
CREATE TABLE higher PARTITION OF event FOR VALUES FROM (30) TO (40); INSERT INTO event TABLE moved;
ALTER TABLE event DETACH PARTITION high; ALTER TABLE event RENAME id TO number;

-- case: logging
CREATE TABLE item (id int PRIMARY KEY); INSERT INTO item VALUES (1);
--
ALTER TABLE item SET UNLOGGED; INSERT INTO item VALUES (2); DELETE FROM item WHERE id = 1;
--
ALTER TABLE item SET LOGGED; INSERT INTO item VALUES (3);

-- case: other_objects
CREATE EXTENSION citext SCHEMA other_objects;
CREATE TABLE item (name citext PRIMARY KEY, n serial); CREATE SEQUENCE down INCREMENT -2;
CREATE TABLE child (name citext REFERENCES item); CREATE VIEW names AS SELECT name FROM item;
CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.name = NEW.name || '!'; RETURN NEW; END $$;
CREATE TRIGGER shout BEFORE INSERT ON item FOR EACH ROW EXECUTE FUNCTION shout();
CREATE POLICY few ON item USING (n < 3); ALTER TABLE item ENABLE ROW LEVEL SECURITY;
COMMENT ON COLUMN item.n IS 'it''s; a number'; GRANT SELECT ON item TO PUBLIC;
INSERT INTO item VALUES ('A'); UPDATE item SET n = 7 WHERE name = 'a!';
--
SET session_replication_role = replica;
ALTER TRIGGER shout ON item RENAME TO yell; ALTER SEQUENCE down CACHE 5; ALTER VIEW names RENAME TO labels;
--
DROP FUNCTION shout CASCADE; CREATE TABLE doomed (a int); CREATE VIEW on_doomed AS TABLE doomed;
CREATE TEMP TABLE passing (a int); DROP TABLE passing, doomed, child CASCADE;
