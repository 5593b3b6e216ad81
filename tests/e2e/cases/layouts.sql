-- case: other order wider types and extra columns
CREATE TABLE stock (id int PRIMARY KEY, label varchar(8), count smallint, price numeric(6, 2),
                    weight real, facts json, made date, flag boolean, code char(3));
CREATE TABLE unkeyed (LIKE stock);
INSERT INTO stock SELECT g, 'item ' || g, g, g / 4.0, g / 10.0, '{"b": 1,  "a": 2}', '2020-02-02', true, 'a'
FROM generate_series(1, 30) g;
INSERT INTO unkeyed TABLE stock;
-- target
CREATE TABLE stock (seen timestamptz NOT NULL DEFAULT now(), code char(5), flag text, made timestamp,
                    facts jsonb, weight float8, price numeric(12, 4), count bigint,
                    label text COLLATE "POSIX", id bigint PRIMARY KEY, number serial);
CREATE TABLE unkeyed (LIKE stock INCLUDING DEFAULTS);
-- changes
UPDATE stock SET count = count + 1, weight = weight * 3;
UPDATE stock SET id = id + 100 WHERE id < 10;
UPDATE unkeyed SET price = price + 1 WHERE id < 20;
DELETE FROM unkeyed WHERE id % 4 = 0;
-- compare
SELECT id, label::text, count::int, price::numeric(12, 4), weight::text::float8, facts::jsonb::text,
       made::date, flag::boolean, code::text
FROM (SELECT id, label COLLATE "C", count, price, weight, facts, made, flag, code FROM stock UNION ALL
      SELECT -id, label COLLATE "C", count, price, weight, facts, made, flag, code FROM unkeyed) AS rows

-- case: partitions into one table
CREATE TABLE reading (id int PRIMARY KEY, n int) PARTITION BY HASH (id);
CREATE TABLE reading_0 PARTITION OF reading FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE reading_1 PARTITION OF reading FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO reading SELECT g, 0 FROM generate_series(1, 100) g;
-- target
CREATE TABLE reading (id int PRIMARY KEY, n int);
-- changes
UPDATE reading SET id = id + 1000 WHERE id % 3 = 0;
TRUNCATE reading_1;
UPDATE reading SET n = 1;
-- compare
TABLE reading

-- case: one table into partitions
CREATE TABLE reading (id int PRIMARY KEY, n int);
CREATE TABLE unkeyed (id int, n int);
INSERT INTO reading SELECT g, 0 FROM generate_series(1, 100) g;
INSERT INTO unkeyed TABLE reading;
-- target
CREATE TABLE reading (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF reading FOR VALUES FROM (0) TO (50);
CREATE TABLE high PARTITION OF reading DEFAULT;
CREATE TABLE unkeyed (id int, n int) PARTITION BY LIST (n);
CREATE TABLE zero PARTITION OF unkeyed FOR VALUES IN (0);
CREATE TABLE rest PARTITION OF unkeyed DEFAULT;
-- changes
UPDATE reading SET id = id + 1000 WHERE id % 3 = 0;
UPDATE unkeyed SET n = 1 WHERE id % 2 = 0;
-- more changes
DELETE FROM unkeyed WHERE id < 10;
-- compare
TABLE reading UNION ALL TABLE unkeyed

-- case: partitions of the same names with other bounds
CREATE TABLE reading (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF reading FOR VALUES FROM (0) TO (30);
CREATE TABLE high PARTITION OF reading FOR VALUES FROM (30) TO (MAXVALUE);
INSERT INTO reading SELECT 2 * g, 0 FROM generate_series(1, 50) g;
-- target
CREATE TABLE reading (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF reading FOR VALUES FROM (0) TO (70);
CREATE TABLE high PARTITION OF reading FOR VALUES FROM (70) TO (MAXVALUE);
-- changes
UPDATE reading SET id = id + 21 WHERE id % 3 = 0;
TRUNCATE low;
-- compare
TABLE reading

-- case: a table of the target's own refers to a truncated one
CREATE TABLE kind (id int PRIMARY KEY);
-- target
CREATE TABLE kind (id int PRIMARY KEY);
CREATE TABLE remark (kind int REFERENCES kind ON DELETE CASCADE);
INSERT INTO remark VALUES (NULL);
-- changes
INSERT INTO kind VALUES (1), (2);
-- more changes
TRUNCATE kind;
INSERT INTO kind VALUES (3);
-- compare
SELECT id FROM kind WHERE EXISTS (SELECT FROM pg_class WHERE relname = 'remark' AND pg_relation_size(oid) > 0)
   OR NOT EXISTS (SELECT FROM pg_class WHERE relname = 'remark')
