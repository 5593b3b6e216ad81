"""Partitioned targets that were made by hand, while the source's partitions change."""
import pytest

ROOT = "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id)"
LOW = "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10)"
HIGH = "CREATE TABLE high PARTITION OF t FOR VALUES FROM (20) TO (30)"
REST = "CREATE TABLE rest PARTITION OF t DEFAULT"
OTHER = "CREATE TABLE other PARTITION OF t DEFAULT"
FILL = "INSERT INTO t VALUES (1), (11), (21)"
CHANGES = {
    "detach": ["TRUNCATE rest", "ALTER TABLE t DETACH PARTITION low"],
    "add": ["TRUNCATE rest", HIGH, "INSERT INTO t VALUES (22), (12)", "TRUNCATE rest"],
    "at once": [f"TRUNCATE rest; {HIGH}; INSERT INTO t VALUES (22), (12); TRUNCATE rest"],
    "rotate": ["TRUNCATE low", "ALTER TABLE t DETACH PARTITION low",
               "ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (40) TO (50)"],
}


def assert_same_rows(source, target):
    for table in "t", "low":
        assert target.rows(f"TABLE {table} ORDER BY id") == source.rows(f"TABLE {table} ORDER BY 1")


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("default", [REST, OTHER], ids=["same", "other"])
def test_a_truncate_takes_the_bounds_of_its_own_time(instance, source, target, default, change):
    source.execute(f"{ROOT}; {LOW}; {REST}; {FILL}")
    target.execute(f"{ROOT}; {LOW}; {default}")
    instance.start().wait()
    instance.stop()
    for statement in CHANGES[change]:
        source.execute(statement)
    instance.start().wait()
    assert_same_rows(source, target)


def test_many_plain_tables_do_not_hide_a_former_partition(new_instance, source, target):
    instance = new_instance(source, target, options=["--table", "public.t", "--table", "public.p*"])
    source.execute(f"{ROOT}; {LOW}; {REST}; {FILL}")
    target.execute(f"{ROOT}; {LOW}; {OTHER}")
    plain = range(40)
    source.execute(";".join(f"CREATE TABLE p{n} (id int PRIMARY KEY, note varchar({n % 3 + 1}))"
                            for n in plain))
    instance.start().wait()
    instance.stop()
    source.execute(";".join(f"INSERT INTO p{n} VALUES ({n}, 'x')" for n in plain))
    source.execute("INSERT INTO t VALUES (2), (12)")
    source.execute("ALTER TABLE t DETACH PARTITION low")
    instance.start().wait()
    for table in "t", "low", *(f"p{n}" for n in plain):
        assert target.rows(f"TABLE {table} ORDER BY 1") == source.rows(f"TABLE {table} ORDER BY 1")


def test_without_event_triggers_an_unknown_bound_is_named(new_instance, source, target, owner_of):
    owner = owner_of(source)
    owner.execute(f"{ROOT}; {LOW}; {REST}; INSERT INTO t VALUES (1)")
    target.execute(f"{ROOT}; {LOW}; {OTHER}")
    instance = new_instance(owner, target).start()
    instance.wait()
    for statement in ("INSERT INTO t VALUES (11)", HIGH, "INSERT INTO t VALUES (21)",
                      "TRUNCATE rest"):
        owner.execute(statement)
        instance.wait()
    assert_same_rows(source, target)

    instance.stop()
    for statement in ("INSERT INTO t VALUES (31)", "TRUNCATE rest",
                      "CREATE TABLE top PARTITION OF t FOR VALUES FROM (30) TO (40)"):
        owner.execute(statement)
    failure = instance.start().sender.run("wait", check=False).stderr
    assert "public.rest" in failure and "strait reload public.t" in failure
    instance.sender.run("reload", "t")
    assert_same_rows(source, target)


def test_a_root_may_be_named_before_it_has_partitions(new_instance, source, target):
    source.execute(ROOT)
    instance = new_instance(source, target, options=["--table", "t"]).start()
    instance.wait()
    source.execute(f"{LOW}; INSERT INTO t VALUES (1)")
    instance.wait()
    assert target.rows("TABLE t") == [(1,)]
