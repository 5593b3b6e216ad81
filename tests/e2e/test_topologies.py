"""The examples of docs/topologies.md, under load and with workers killed."""
import random

import pytest

from tests.rig.compare import footprint
from tests.rig.examples import Example, read_example
from tests.rig.waiting import wait_until

SCHEMA = "".join(f"""
    CREATE SCHEMA {name}; CREATE TABLE {name}.items (id int PRIMARY KEY, amount int);
    CREATE TABLE {name}.log (id int);""" for name in ("sales", "stock"))
CHANGES = [
    "INSERT INTO {0}.items VALUES ({1}, 0) ON CONFLICT (id) DO UPDATE SET amount = {2}",
    "INSERT INTO {0}.log VALUES ({1})",
    "DELETE FROM {0}.items WHERE id = {1}",
    "UPDATE {0}.items SET id = {2} WHERE id = {1} AND {2} NOT IN (SELECT id FROM {0}.items)",
]


@pytest.fixture
def example(folder, cleanup, new_database):
    def create(heading, edit=lambda text: text):
        text = edit(read_example("topologies.md", heading))
        return Example(text, SCHEMA, folder, cleanup, new_database)
    return create


def write(example, *writers, kills=1):
    """Each writer changes keys of its own."""
    chance = random.Random(5)
    for turn in range(kills + 1):
        if turn > 0:
            example.kill_a_worker(chance)
        for place, name in enumerate(writers):
            with example.databases[name].connect() as connection:
                for _ in range(150):
                    keys = (1000 * place + chance.randrange(40) for _ in range(2))
                    connection.execute(chance.choice(CHANGES).format(
                        chance.choice(["sales", "stock"]), *keys))


def contents(example, name, schema="sales"):
    return example.databases[name].rows(
        f"TABLE {schema}.items UNION ALL SELECT id, NULL FROM {schema}.log ORDER BY 1, 2")


def assert_same(example, first, *others, schema="sales"):
    expected = contents(example, first, schema)
    assert expected and all(contents(example, name, schema) == expected for name in others)


def rows_applied(example):
    return [group["counters"]["rows"] for group in example.shells["site"].home.status()["groups"]]


def test_a_dead_target_holds_up_no_other(example):
    many = example("One to many").start()
    depot, shop = many.databases["depot"], many.databases["shop"]
    other = depot.server.create_database()
    other.execute(f"ALTER DATABASE {depot.name} ALLOW_CONNECTIONS false")
    other.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s",
                  depot.name)
    write(many, "shop")
    wait_until(lambda: contents(many, "report") == contents(many, "shop"), "the living target")
    other.execute(f"ALTER DATABASE {depot.name} ALLOW_CONNECTIONS true")
    many.wait()
    assert_same(many, "shop", "depot", schema="stock")
    assert shop.rows("TABLE sales.log") and not contents(many, "depot", "sales")


def test_many_to_one(example):
    merge = example("Many to one").start()
    write(merge, "east", "west")
    merge.wait()
    assert contents(merge, "report") == contents(merge, "east") + contents(merge, "west")


def test_a_cascade_forwards_with_origin_and_commit_time(example):
    cascade = example("Cascade").start()
    write(cascade, "shop", "depot")
    cascade.wait()
    cascade.wait()
    assert_same(cascade, "depot", "report")
    assert set(contents(cascade, "shop")) < set(contents(cascade, "report"))
    paths = cascade.databases["report"].column(
        "SELECT split_part(roname, ':', 4) FROM pg_replication_origin WHERE roname ~ 'rreport'")
    assert sorted(path.count(",") for path in paths) == [0, 1]


@pytest.mark.parametrize("line, tag, forwarded", [
    ("IGNOREREPLICATES", "00", False),
    ("TRANLOGOPTIONS EXCLUDETAG 0b, EXCLUDETAG 00", "0A", True),
    ("TRANLOGOPTIONS FILTERTABLE public.ckpt", "0A", False),
])
def test_an_extract_can_end_a_cascade(example, line, tag, forwarded):
    cascade = example("Cascade", lambda text: text.replace(
        "SOURCEDB depot", f"SOURCEDB depot\n{line}").replace(
        "TARGETDB depot", f"TARGETDB depot\nDBOPTIONS SETTAG {tag}")).start()
    cascade.databases["shop"].execute("INSERT INTO sales.items VALUES (1, 0)")
    cascade.databases["depot"].execute("INSERT INTO sales.items VALUES (2, 0)")
    cascade.wait()
    cascade.wait()
    assert contents(cascade, "report") == [(1, 0)] * forwarded + [(2, 0)]


def test_a_hub_needs_no_database(example):
    hub = example("A hub with no database").start()
    write(hub, "shop", kills=2)
    hub.wait()
    assert_same(hub, "shop", "report")


def test_removing_one_extract_keeps_the_other(example):
    split = example("Several Extracts on one database")
    before = [footprint(database) for database in split.databases.values()]
    write(split.start(), "shop")
    split.wait()
    assert_same(split, "shop", "report")
    split.shells.pop("sales").home.run("remove")
    write(split, "shop", kills=0)
    split.wait()
    assert_same(split, "shop", "report", schema="stock")
    split.shells["stock"].home.run("remove")
    assert [footprint(database) for database in split.databases.values()] == before


def test_ranges(example):
    ranges = example("A table split by range").start()
    write(ranges, "shop")
    ranges.wait()
    assert_same(ranges, "shop", "report")


@pytest.mark.parametrize("heading", ["Two-way", "Three peers"])
def test_peers_get_each_change_once_and_fall_silent(example, heading):
    peers = example(heading).start()
    write(peers, *peers.databases)
    peers.wait()
    assert_same(peers, *peers.databases)
    peers.wait()
    applied = rows_applied(peers)
    peers.wait()
    assert rows_applied(peers) == applied
    assert_same(peers, *peers.databases)


def test_a_user_without_origins_replicates_one_way(new_instance, source, target, owner_of):
    source.execute("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)")
    plain = owner_of(target)
    instance = new_instance(source, plain).start()
    instance.wait()
    source.execute("INSERT INTO items VALUES (2)")
    instance.wait()
    assert target.column("TABLE items ORDER BY 1") == [1, 2]
    assert "origin" not in instance.sender.events()
    instance.remove()
