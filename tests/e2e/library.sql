-- A lending library, with each kind of object that an application's schema tends to have.
CREATE SCHEMA archive;
CREATE TYPE binding AS ENUM ('hardback', 'paperback', 'spiral-bound');
CREATE DOMAIN "Jahr ü" AS integer CHECK (VALUE BETWEEN 1400 AND 2200);
CREATE SEQUENCE card_numbers START 1000;

CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.changed := clock_timestamp();
    RETURN NEW;
END $$;

CREATE FUNCTION join_words(text, text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT concat_ws(', ', $1, $2)
$$;
CREATE AGGREGATE word_list(text) (SFUNC = join_words, STYPE = text);

CREATE TABLE branch (id serial PRIMARY KEY, name text NOT NULL UNIQUE, keeper integer NOT NULL);
CREATE TABLE member (
    id integer PRIMARY KEY DEFAULT nextval('card_numbers'),
    branch integer NOT NULL REFERENCES branch ON UPDATE CASCADE,
    name character(20),
    active boolean DEFAULT true,
    joined date DEFAULT current_date,
    photo bytea,
    changed timestamptz DEFAULT now()
);
-- The two tables refer to each other, so no order of loading satisfies both keys.
ALTER TABLE branch ADD FOREIGN KEY (keeper) REFERENCES member DEFERRABLE INITIALLY DEFERRED;

CREATE TABLE book (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    title text NOT NULL,
    summary text,
    printed "Jahr ü",
    bound binding DEFAULT 'paperback',
    subjects text[],
    details jsonb,
    price numeric(6, 2) CHECK (price >= 0),
    deposit numeric GENERATED ALWAYS AS (price / 2) STORED,
    words tsvector,
    changed timestamptz DEFAULT now()
);
ALTER TABLE book ALTER summary SET STORAGE EXTERNAL;
COMMENT ON TABLE book IS 'One row for each edition';
CREATE INDEX ON book USING gist (words);
CREATE INDEX ON book (lower(title)) WHERE price > 10;

CREATE TABLE favourite (
    member integer REFERENCES member ON DELETE CASCADE,
    book integer REFERENCES book ON DELETE CASCADE,
    PRIMARY KEY (member, book)
);

CREATE TABLE loan (id bigserial, lent date, book integer, period tstzrange, PRIMARY KEY (lent, id))
    PARTITION BY RANGE (lent);
CREATE TABLE loan_2021 PARTITION OF loan FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
CREATE TABLE loan_2022 PARTITION OF loan FOR VALUES FROM ('2022-01-01') TO ('2023-01-01');
CREATE TABLE archive.loan_other PARTITION OF loan DEFAULT;
CREATE INDEX ON loan (book);

CREATE TABLE archive."Visitors' book" (entry text, mood real);

CREATE TRIGGER stamp BEFORE UPDATE ON member FOR EACH ROW EXECUTE FUNCTION stamp();
CREATE TRIGGER stamp BEFORE UPDATE ON book FOR EACH ROW EXECUTE FUNCTION stamp();
CREATE TRIGGER index_words BEFORE INSERT OR UPDATE ON book FOR EACH ROW
    EXECUTE FUNCTION tsvector_update_trigger(words, 'pg_catalog.english', title);

CREATE VIEW shelf AS SELECT bound, word_list(title) AS titles FROM book GROUP BY bound;
CREATE MATERIALIZED VIEW loans_by_book AS SELECT book, count(*) FROM loan GROUP BY book
    WITH NO DATA;
CREATE UNIQUE INDEX ON loans_by_book (book);

INSERT INTO branch (name, keeper) VALUES ('North', 1000), ('Süd', 1001);
INSERT INTO member (branch, name, photo)
    SELECT 1 + n % 2, 'member ' || n, decode(md5(n::text), 'hex') FROM generate_series(1, 200) n;
INSERT INTO book (title, summary, printed, subjects, details, price)
    SELECT E'Tab\there, line\nthere \\ ' || n, repeat(md5(n::text), n % 7 * 30), 1900 + n % 120,
           ARRAY['sea', NULL, 'a "quoted", one'], jsonb_build_object('pages', n), n % 40 + 0.5
    FROM generate_series(1, 500) n;
INSERT INTO favourite SELECT 1000 + n % 200, n FROM generate_series(1, 500) n;
INSERT INTO loan (lent, book, period)
    SELECT date '2020-10-01' + n % 900, 1 + n % 500, tstzrange(now(), now() + n * interval '1 h')
    FROM generate_series(1, 3000) n;
INSERT INTO archive."Visitors' book" VALUES ('again', 1), ('again', 1), (NULL, 'NaN');
