-- case: large values that an update leaves alone
CREATE TABLE page (id int PRIMARY KEY, views int, front text, back text);
ALTER TABLE page ALTER front SET STORAGE EXTERNAL, ALTER back SET STORAGE EXTERNAL;
CREATE TABLE whole (LIKE page INCLUDING ALL);
ALTER TABLE whole REPLICA IDENTITY FULL;
CREATE TABLE bare (LIKE page INCLUDING STORAGE);
CREATE TABLE long_key (name text PRIMARY KEY, n int);
ALTER TABLE long_key ALTER name SET STORAGE EXTERNAL;
INSERT INTO page SELECT g, 0, repeat('f' || g, 9000), repeat('b', 9000) FROM generate_series(1, 30) g;
INSERT INTO whole TABLE page;
INSERT INTO bare TABLE page;
INSERT INTO long_key SELECT repeat(chr(96 + g), 2300), 0 FROM generate_series(1, 12) g;
-- changes
DO $$ DECLARE t text; BEGIN
  FOREACH t IN ARRAY '{page,whole,bare}'::text[] LOOP
    EXECUTE replace($sql$
      UPDATE # SET views = 1;
      UPDATE # SET front = repeat('F', 7000) WHERE id % 2 = 0;
      UPDATE # SET back = repeat('B', 7000) WHERE id % 3 = 0;
      UPDATE # SET id = id + 100 WHERE id % 5 = 0;
      INSERT INTO # VALUES (50, 0, repeat('new', 9000), NULL);
      UPDATE # SET views = 2 WHERE id IN (50, 105);
      UPDATE # SET id = 51 WHERE id = 50;
      DELETE FROM # WHERE id = 7;
      UPDATE # SET id = 7 WHERE id = 8$sql$, '#', t);
    COMMIT;
  END LOOP;
END $$;
UPDATE long_key SET n = 1;
UPDATE long_key SET name = 'short' WHERE name LIKE 'a%';
DELETE FROM long_key WHERE name LIKE 'b%';

-- case: equal rows and nulls without a key
CREATE TABLE tally (who text, n int);
INSERT INTO tally SELECT 'twin', 1 FROM generate_series(1, 5);
INSERT INTO tally VALUES (NULL, 1), ('', 1), ('lone', NULL), (NULL, NULL), (NULL, NULL);
CREATE TABLE nothing ();
INSERT INTO nothing SELECT FROM generate_series(1, 3);
-- changes
DELETE FROM tally WHERE ctid = (SELECT max(ctid) FROM tally WHERE who = 'twin');
UPDATE tally SET n = 2 WHERE ctid IN (SELECT ctid FROM tally WHERE who = 'twin' LIMIT 2);
UPDATE tally SET n = 3 WHERE who IS NULL AND n = 1;
DELETE FROM tally WHERE ctid = (SELECT min(ctid) FROM tally WHERE tally IS NULL);
INSERT INTO tally SELECT 'twin', 2 FROM generate_series(1, 3);
UPDATE tally SET n = n + 1 WHERE who = 'twin';
UPDATE tally SET who = who;
INSERT INTO nothing SELECT FROM generate_series(1, 300);
DELETE FROM nothing WHERE ctid < '(0,3)';

-- case: no key and no exact equality
DO $$ BEGIN
  CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN
  CREATE COLLATION any_case FROM "C";
END $$;
CREATE TABLE loose (j json, p point, b box, n numeric, f float8, i interval, x xml, c char(4),
                    t text COLLATE any_case, d jsonb);
INSERT INTO loose SELECT '{"a": 1}', '(1,1)', '(2,2),(0,0)', 1.0, 0, '1 day', '<a/>', 'c', 'Case', '1.0'
FROM generate_series(1, 8);
-- changes
UPDATE loose SET b = '(4,1),(0,0)' WHERE ctid = '(0,2)';
UPDATE loose SET n = 1.00 WHERE ctid = '(0,3)';
UPDATE loose SET f = '-0' WHERE ctid = '(0,4)';
UPDATE loose SET i = '24 hours' WHERE ctid = '(0,5)';
UPDATE loose SET t = 'CASE' WHERE ctid = '(0,6)';
UPDATE loose SET j = '{"a":1}', d = '1.00' WHERE ctid = '(0,7)';
-- more changes
DELETE FROM loose WHERE b ~= '(4,1),(0,0)' OR scale(n) = 2;
UPDATE loose SET c = 'hit' WHERE f::text = '-0' OR i::text = '24:00:00' OR t COLLATE "C" = 'CASE';
UPDATE loose SET p = '(5,5)' WHERE d::text = '1.00';

-- case: updates that change nothing
CREATE TABLE pair (a int, b int, PRIMARY KEY (a, b));
CREATE TABLE still (id int PRIMARY KEY, note text);
ALTER TABLE still REPLICA IDENTITY FULL;
INSERT INTO pair SELECT g, g FROM generate_series(1, 20) g;
INSERT INTO still SELECT g, 'as it was' FROM generate_series(1, 20) g;
-- changes
UPDATE pair SET b = b;
UPDATE still SET note = note;
DELETE FROM still WHERE id < 4;

-- case: keys that change and swap
CREATE TABLE seat (id int PRIMARY KEY, guest text);
CREATE TABLE scale (id numeric PRIMARY KEY, note text);
CREATE TABLE coded (id int PRIMARY KEY, code text NOT NULL UNIQUE);
ALTER TABLE coded REPLICA IDENTITY USING INDEX coded_code_key;
CREATE TABLE mute (id int PRIMARY KEY, n int);
ALTER TABLE mute REPLICA IDENTITY NOTHING;
CREATE TABLE covered (id int, n int, PRIMARY KEY (id) INCLUDE (n));
INSERT INTO seat SELECT g, 'guest ' || g FROM generate_series(1, 40) g;
INSERT INTO scale VALUES (1.0, 'one'), (2.0, 'two');
INSERT INTO coded VALUES (1, 'a'), (2, 'b');
INSERT INTO mute VALUES (1, 1), (2, 2);
INSERT INTO covered VALUES (1, NULL), (2, 2);
-- changes
BEGIN;
UPDATE seat SET id = -id;
UPDATE seat SET id = 41 + id;
COMMIT;
UPDATE seat SET id = 99 WHERE id = 1;
INSERT INTO seat VALUES (1, 'late');
UPDATE scale SET id = 1.00 WHERE id = 1;
DELETE FROM scale WHERE id = 2;
INSERT INTO scale VALUES (2.000, 'again');
UPDATE coded SET id = id + 10;
UPDATE coded SET code = 'c' WHERE code = 'a';
UPDATE mute SET id = id + 10;
UPDATE covered SET n = 5;

-- case: second unique and exclusion constraints
CREATE TABLE login (id int PRIMARY KEY, handle text UNIQUE, mail text);
CREATE UNIQUE INDEX ON login (lower(mail)) WHERE id > 0;
CREATE TABLE booking (id int PRIMARY KEY, slot int4range, EXCLUDE USING gist (slot WITH &&));
INSERT INTO login SELECT g, 'h' || g, 'm' || g FROM generate_series(1, 20) g;
INSERT INTO booking SELECT g, int4range(10 * g, 10 * g + 10) FROM generate_series(1, 20) g;
-- changes
BEGIN;
UPDATE login SET handle = '~' || handle, mail = '~' || mail;
UPDATE login SET handle = 'h' || 21 - id, mail = 'M' || 21 - id;
COMMIT;
DELETE FROM login WHERE id = 20;
INSERT INTO login VALUES (0, 'h1', 'm1');
UPDATE booking SET slot = 'empty';
UPDATE booking SET slot = int4range(210 - 10 * id, 220 - 10 * id);

-- case: deferrable constraints
CREATE TABLE queue (id int PRIMARY KEY, place int UNIQUE DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE rung (id int PRIMARY KEY DEFERRABLE, label text);
CREATE TABLE span (id int PRIMARY KEY, r int4range, EXCLUDE USING gist (r WITH &&) DEFERRABLE);
INSERT INTO queue SELECT g, g FROM generate_series(1, 12) g;
INSERT INTO rung SELECT g, 'rung ' || g FROM generate_series(1, 12) g;
INSERT INTO span SELECT g, int4range(g, g + 1) FROM generate_series(1, 12) g;
-- changes
UPDATE queue SET place = place + 1;
UPDATE rung SET id = id + 1;
UPDATE rung SET id = 15 - id;
UPDATE span SET r = int4range(id + 1, id + 2);

-- case: identity generated and dropped columns
CREATE TABLE sale (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone int,
                   receipt int GENERATED ALWAYS AS IDENTITY, net int,
                   gross int GENERATED ALWAYS AS (net * 2) STORED);
ALTER TABLE sale DROP gone;
CREATE TABLE keyless (LIKE sale INCLUDING IDENTITY INCLUDING GENERATED);
CREATE TABLE derived (n int, id int GENERATED ALWAYS AS (n + 1) STORED PRIMARY KEY, note text);
INSERT INTO sale (net) SELECT generate_series(1, 10);
INSERT INTO keyless (net) SELECT generate_series(1, 10);
INSERT INTO derived (n) VALUES (1), (2);
-- changes
INSERT INTO sale (net) SELECT generate_series(1, 300);
UPDATE sale SET net = net + 1;
UPDATE sale SET receipt = DEFAULT WHERE id IN (2, 200);
UPDATE sale SET id = DEFAULT WHERE id = 3;
UPDATE keyless SET net = 7 WHERE id < 5;
UPDATE keyless SET receipt = DEFAULT WHERE id = 2;
UPDATE derived SET n = n + 10, note = 'moved';
DELETE FROM derived WHERE n = 11;

-- case: inheritance
CREATE TABLE vehicle (id int PRIMARY KEY, wheels int);
CREATE TABLE truck (load int) INHERITS (vehicle);
CREATE TABLE bike (PRIMARY KEY (id)) INHERITS (vehicle);
INSERT INTO vehicle VALUES (1, 4), (2, 4);
INSERT INTO truck VALUES (1, 6, 900), (2, 8, 900);
INSERT INTO bike VALUES (1, 2), (2, 2);
-- changes
UPDATE ONLY vehicle SET wheels = 3 WHERE id = 1;
UPDATE vehicle SET wheels = wheels + 10 WHERE id = 2;
DELETE FROM ONLY vehicle WHERE id = 2;
TRUNCATE ONLY vehicle;
INSERT INTO vehicle VALUES (2, 0);

-- case: rows that move between partitions
CREATE TABLE visit (id int, day int, note text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE visit_early PARTITION OF visit FOR VALUES FROM (0) TO (10);
CREATE TABLE visit_late PARTITION OF visit FOR VALUES FROM (10) TO (20) PARTITION BY HASH (id);
CREATE TABLE visit_even PARTITION OF visit_late FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE visit_odd PARTITION OF visit_late FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE visit_rest (note text, day int NOT NULL, id int NOT NULL);
ALTER TABLE visit ATTACH PARTITION visit_rest DEFAULT;
INSERT INTO visit SELECT g, g % 25, 'note' FROM generate_series(1, 200) g;
-- changes
UPDATE visit SET day = day + 6;
TRUNCATE visit_odd;
UPDATE visit SET day = day - 8;

-- case: truncation across foreign keys
CREATE TABLE team (id serial PRIMARY KEY);
CREATE TABLE player (id int PRIMARY KEY, team int REFERENCES team);
INSERT INTO team SELECT FROM generate_series(1, 3);
INSERT INTO player VALUES (1, 1), (2, 3);
-- changes
BEGIN;
INSERT INTO team DEFAULT VALUES;
TRUNCATE team RESTART IDENTITY CASCADE;
INSERT INTO team DEFAULT VALUES;
INSERT INTO player VALUES (9, 1);
COMMIT;
TRUNCATE player;

-- case: triggers rules and cascades act once
CREATE TABLE album (id int PRIMARY KEY, touched int DEFAULT 0);
CREATE TABLE track (id int PRIMARY KEY, album int REFERENCES album ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE journal (what text);
CREATE FUNCTION write_down() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT
AS $$ BEGIN INSERT INTO journal VALUES (TG_OP); NEW.touched = NEW.touched + 1; RETURN NEW; END $$;
CREATE TRIGGER write_down BEFORE INSERT OR UPDATE ON album FOR EACH ROW EXECUTE FUNCTION write_down();
CREATE RULE farewell AS ON DELETE TO album DO ALSO INSERT INTO journal VALUES ('gone');
INSERT INTO album VALUES (1), (2);
-- changes
INSERT INTO album VALUES (3);
INSERT INTO track SELECT g, g % 3 + 1 FROM generate_series(1, 9) g;
UPDATE album SET id = 20 WHERE id = 2;
DELETE FROM album WHERE id = 1;

-- case: savepoints and two-phase commit in streamed transactions
CREATE TABLE line (id int PRIMARY KEY, filler text DEFAULT repeat('x', 300));
-- changes
BEGIN;
INSERT INTO line SELECT generate_series(1, 600);
SAVEPOINT first;
ALTER TABLE line ADD undone int;
SAVEPOINT second;
INSERT INTO line SELECT generate_series(601, 1200);
RELEASE second;
DELETE FROM line WHERE id < 300;
ROLLBACK TO first;
INSERT INTO line VALUES (601, 'stays');
SAVEPOINT third;
UPDATE line SET filler = repeat('y', 300) WHERE id < 500;
COMMIT;
BEGIN;
INSERT INTO line SELECT generate_series(2001, 2600);
ROLLBACK;
BEGIN;
INSERT INTO line SELECT generate_series(3001, 3600);
PREPARE TRANSACTION 'kept';
BEGIN;
INSERT INTO line SELECT generate_series(4001, 4600);
PREPARE TRANSACTION 'dropped';
BEGIN;
SELECT FROM line WHERE id = 1 FOR UPDATE;
PREPARE TRANSACTION 'empty';
INSERT INTO line VALUES (5000);
ROLLBACK PREPARED 'dropped';
COMMIT PREPARED 'empty';
COMMIT PREPARED 'kept';

-- case: many changes to the same rows
CREATE TABLE cell (x int, y int, filler text, PRIMARY KEY (x, y));
-- changes
INSERT INTO cell SELECT g, -g, repeat('c', 200) FROM generate_series(1, 12000) g;
-- more changes
UPDATE cell SET filler = 'thin';
DELETE FROM cell WHERE x > 2;
