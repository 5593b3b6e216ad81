"""COMPARECOLS and RESOLVECONFLICT."""
import random
from concurrent.futures import ThreadPoolExecutor

from tests.rig.examples import Example, read_example

STOCK = "CREATE TABLE stock (id int PRIMARY KEY, amount int, changed int)"
INSERT, UPDATE, DELETE = ("INSERT INTO {} VALUES (2, 15, {})",
                          "UPDATE {} SET amount = 15, changed = {} WHERE id = 1", "DELETE FROM {}")
# The source starts with (1, 10, 5). Each case: clauses, change and its `changed`, the target's
# rows before and after.
HERE, THERE = (1, 20, 7), (2, 20, 7)
CASES = [
    *((f"RESOLVECONFLICT ({kind}ROWEXISTS, (DEFAULT, {method}))", change, changed, [row],
       [(row[0], 15, changed) if wins else row])
      for kind, change, row in (("INSERT", INSERT, THERE), ("UPDATE", UPDATE, HERE))
      for method, changed, wins in (
          ("USEMAX (changed)", 8, True), ("USEMAX (changed)", 7, False),
          ("USEMAXEQ (changed)", 7, True), ("USEMAXEQ (changed)", 6, False),
          ("USEMIN (changed)", 6, True), ("USEMIN (changed)", 7, False),
          ("USEMINEQ (changed)", 7, True), ("USEMINEQ (changed)", 8, False),
          ("OVERWRITE", 0, True), ("IGNORE", 9, False), ("DISCARD", 9, False))),
    ("RESOLVECONFLICT (UPDATEROWEXISTS, (DEFAULT, USEDELTA))", UPDATE, 6, [HERE], [(1, 25, 8)]),
    ("RESOLVECONFLICT (UPDATEROWEXISTS, (d, USEDELTA, COLS (amount)), (DEFAULT, IGNORE))",
     UPDATE, 6, [HERE], [(1, 25, 7)]),
    *((f"RESOLVECONFLICT (UPDATEROWMISSING, (DEFAULT, {method}))", UPDATE, 6, [], after)
      for method, after in (("OVERWRITE", [(1, 15, 6)]), ("IGNORE", []), ("DISCARD", []))),
    *((f"RESOLVECONFLICT (DELETEROWEXISTS, (DEFAULT, {method}))", DELETE, 0, [HERE], after)
      for method, after in (("OVERWRITE", []), ("IGNORE", [HERE]), ("DISCARD", [HERE]))),
    *((f"RESOLVECONFLICT (DELETEROWMISSING, (DEFAULT, {method}))", DELETE, 0, [], [])
      for method in ("IGNORE", "DISCARD")),
    *((f"COMPARECOLS (ON UPDATE {columns}), REPERROR (1403, IGNORE)", UPDATE, 5, [(1, 10, 7)],
       [(1, 15, 5) if passes else (1, 10, 7)])
      for columns, passes in (("ALL", False), ("KEY", True), ("KEYANDMODIFIED", True),
                              ("KEYINCLUDING (changed)", False), ("ALLEXCLUDING (changed)", True))),
]


def test_each_type_and_method(pipeline, source, target):
    names = [f"stock{number}" for number in range(len(CASES))]
    pipeline.create(";".join(STOCK.replace("stock", name) for name in names))
    pipeline.start("".join(f"MAP public.{name}, TARGET public.{name}, {case[0]};\n"
                           for name, case in zip(names, CASES)),
                   tables="TABLE public.*, GETBEFORECOLS (ON UPDATE ALL);").wait()
    pipeline.apply(";".join(f"INSERT INTO {name} VALUES (1, 10, 5)" for name in names))
    target.execute(";".join(f"DELETE FROM {name}" for name in names))
    target.execute(";".join(f"INSERT INTO {name} VALUES {row}"
                            for name, case in zip(names, CASES) for row in case[3]))
    pipeline.apply(";".join(case[1].format(name, case[2]) for name, case in zip(names, CASES)))
    with target.connect() as connection:
        assert [(case[0], connection.execute(f"TABLE {name}").fetchall())
                for name, case in zip(names, CASES)] == [(case[0], case[4]) for case in CASES]
    assert target.value("SELECT count(*) FROM strait.conflicts") == len(
        [case for case in CASES if "DISCARD" not in case[0] and "RESOLVE" in case[0]])
    assert pipeline.discards().count("is resolved by DISCARD") == 5


def test_a_contended_counter_keeps_its_sum(folder, cleanup, new_database):
    peers = Example(read_example("two-way.md", "Rules"), STOCK, folder, cleanup,
                    new_database).start()
    peers.databases["east"].execute("INSERT INTO stock VALUES (1, 0, 0)")
    peers.wait()

    def count(database):
        with database.connect() as connection:
            for _ in range(300):
                connection.execute("UPDATE stock SET amount = amount + 1")

    with ThreadPoolExecutor() as pool:
        list(pool.map(count, peers.databases.values()))
        peers.kill_a_worker(random.Random(1))
        list(pool.map(count, peers.databases.values()))
    peers.wait()
    assert [each.rows("TABLE stock") for each in peers.databases.values()] == [[(1, 1200, 0)]] * 2
