-- case: numbers at their limits
CREATE TABLE figure (whole bigint, double float8, single float4, exact numeric, cash money);
CREATE TABLE keyed (double float8 PRIMARY KEY, n int);
INSERT INTO figure VALUES
  (9223372036854775806, 0.1::float8 * 3, 16777217, 1e-40, 92233720368547758.07),
  (-9223372036854775808, 'NaN', 'Infinity', 'NaN', -0.01), (9007199254740993, '-0', '-0', 'Infinity', 0),
  (0, '4.9e-324', '1.4e-45', '-Infinity', NULL), (1, 1.7976931348623157e308, 0.1, 1.500, 1234.5);
INSERT INTO keyed SELECT double, 0 FROM figure;
-- changes
INSERT INTO figure TABLE figure;
-- more changes
UPDATE figure SET whole = whole + 1;
UPDATE keyed SET n = 1;

-- case: awkward text and bytes
CREATE TABLE scrap (id serial PRIMARY KEY, words text, bytes bytea, document jsonb, bits varbit);
INSERT INTO scrap (words, bytes, document, bits) VALUES
  (E'tab\t line\n return\r slash\\ quote'' "', '\x005c0d0aff', '"\u00e9"', B'0010'),
  ('', '', '""', B''), (NULL, NULL, NULL, NULL), ('\N', '\x5c4e', 'null', B'0'),
  (E'\n\\.\n', '\x0a5c2e0a', '[]', B'1'), ('NULL', 'NULL', '{"a": null}', NULL),
  (E'\b\f\x0b\x01 {a,b} (c) 𝄞 $1 %s', '\x27', '1e400', NULL), ('\.', NULL, NULL, NULL);
CREATE TABLE unkeyed AS SELECT words, bytes, document, bits FROM scrap;
CREATE TABLE worded (words text PRIMARY KEY, n int);
-- changes
INSERT INTO scrap (words, bytes, document, bits) SELECT u.* FROM unkeyed u, generate_series(1, 30);
INSERT INTO worded SELECT words, 0 FROM unkeyed WHERE words IS NOT NULL;
-- more changes
UPDATE scrap SET words = words || words;
UPDATE unkeyed SET bits = bits || B'1';
UPDATE worded SET n = 1;

-- case: every built-in type
CREATE TABLE sample AS SELECT
  true AS a, 'x'::"char" AS b, 'n'::name AS c, 7::oid AS d, '(1,2)'::tid AS e, '9'::xid AS f,
  '9'::xid8 AS g, '3'::cid AS h, 'ab '::char(5) AS i, 'ab '::varchar(5) AS j, B'101'::bit(3) AS k,
  '0044-03-15 BC'::date AS l, '24:00'::time AS m, '01:02:03.456+05:45'::timetz AS n,
  'infinity'::timestamp AS o, '1883-11-18 12:00 America/Chicago'::timestamptz AS p,
  '-1 year +2 days -00:00:00.000001'::interval AS q, '-1 day -2 hours'::interval day to hour AS r,
  '10.0.0.1'::inet AS s, '2001:db8::/32'::cidr AS t, '08:00:2b:01:02:03'::macaddr AS u,
  '08:00:2b:01:02:03:04:05'::macaddr8 AS v, gen_random_uuid() AS w, 'a<b/>'::xml AS x,
  '{"b": 1,  "b": 2}'::json AS y, '$.a[*] ? (@ > 1)'::jsonpath AS z, '(0.1,-0)'::point AS aa,
  '{1,2,3}'::line AS ab, '[(0,0),(1,1)]'::lseg AS ac, '((0,0),(1,1))'::path AS ad,
  '((0,0),(1,1),(1,0))'::polygon AS ae, '<(0,0),2>'::circle AS af, 'a:1A b'::tsvector AS ag,
  'a <-> !b'::tsquery AS ah, '1/2'::pg_lsn AS ai, '3:9:4'::pg_snapshot AS aj,
  '(,5]'::numrange AS ak, 'empty'::daterange AS al, '{[1,3),[5,9)}'::int8multirange AS am,
  '["2020-01-02 03:04+09",infinity)'::tstzrange AS an, 'pg_class'::regclass AS ao,
  'english'::regconfig AS ap, 'int4'::regtype AS aq, '1 2'::int2vector AS ar,
  '[-1:0][3:4]={{1,NULL},{3,4}}'::int[] AS at, '{"NULL",NULL,"","a\"b"}'::text[] AS au,
  '{(1,1),(0,0);(3,3),(2,2)}'::box[] AS av, '{}'::uuid[] AS aw, '{101,010}'::bit(3)[] AS ax,
  '{a,"b "}'::char(2)[] AS ay, '2021-02-03'::date AS az, 0 AS turn;
CREATE TABLE keyed (id serial PRIMARY KEY, LIKE sample);
-- changes
INSERT INTO keyed SELECT number, sample.* FROM sample, generate_series(1, 250) number;
INSERT INTO sample SELECT sample.* FROM sample, generate_series(1, 9);
-- more changes
UPDATE keyed SET turn = 1 WHERE id < 100;
UPDATE sample SET turn = 1;
DELETE FROM sample WHERE ctid = (SELECT min(ctid) FROM sample);

-- case: types that users and extensions define
CREATE EXTENSION citext;
CREATE EXTENSION hstore;
CREATE EXTENSION ltree;
CREATE TYPE mood AS ENUM ('calm', 'so, so', '');
CREATE DOMAIN sure_mood AS mood NOT NULL;
CREATE DOMAIN short AS varchar(3) CHECK (VALUE <> 'bad');
CREATE DOMAIN tag AS citext;
CREATE TYPE entry AS (mood mood, note text, marks int[]);
CREATE TYPE wave AS RANGE (subtype = float8);
CREATE TABLE diary (mood sure_mood, day int, moods mood[], entry entry, entries entry[], s short,
                    shorts short[], w wave, h hstore, l ltree, PRIMARY KEY (mood, day));
CREATE TABLE by_tag (tag tag PRIMARY KEY, n int);
CREATE TABLE by_entry (entry entry PRIMARY KEY, n int);
CREATE TABLE by_array (marks int[], w wave, l ltree, n int, PRIMARY KEY (marks, w, l));
INSERT INTO diary VALUES ('so, so', 0, '{calm,"so, so",""}', ('calm', 'a "b"', '{1}'),
  ARRAY[(NULL, NULL, NULL)::entry, NULL], 'abc', '{a,NULL}', '[0.1,1)', 'a=>NULL', 'top.leaf');
CREATE TABLE unkeyed AS TABLE diary;
INSERT INTO by_tag SELECT 'Tag' || g, 0 FROM generate_series(1, 10) g;
INSERT INTO by_entry SELECT ('calm', g, '{}')::entry, 0 FROM generate_series(1, 10) g;
INSERT INTO by_array SELECT ARRAY[g, g], '[1,2]', 'a.b', 0 FROM generate_series(1, 10) g;
-- changes
INSERT INTO diary SELECT mood, g, moods, (NULL, NULL, NULL)::entry, entries, s, shorts, w, h, l
FROM diary, generate_series(1, 30) g;
INSERT INTO unkeyed TABLE diary;
-- more changes
UPDATE diary SET s = 'new' WHERE day < 20;
DELETE FROM diary WHERE day > 10;
UPDATE unkeyed SET s = 'new' WHERE day < 20;
UPDATE by_tag SET n = 1;
UPDATE by_tag SET tag = upper(tag) WHERE tag = 'tag1';
UPDATE by_entry SET n = 1;
DELETE FROM by_entry WHERE (entry).note = '1';
UPDATE by_array SET n = 1;

-- case: names that need quotes
CREATE TABLE "Select ""it""; --" ("a.b" int PRIMARY KEY, "it's" text, "$1 %s" int, "ünï\" int,
                                  t int, c1 int, place int, image int, id int);
CREATE TABLE "line
break *?" (LIKE "Select ""it""; --");
CREATE TABLE u (LIKE "Select ""it""; --" INCLUDING ALL);
CREATE TABLE old (LIKE u);
INSERT INTO u SELECT g, 'x', g, g, g, g, g, g, g FROM generate_series(1, 10) g;
INSERT INTO "Select ""it""; --" TABLE u;
INSERT INTO old TABLE u;
-- changes
INSERT INTO "line
break *?" TABLE u;
-- more changes
UPDATE "Select ""it""; --" SET "it's" = 'y', "ünï\" = 0;
UPDATE "line
break *?" SET "$1 %s" = 0;
UPDATE old SET image = 0;
TRUNCATE u;
