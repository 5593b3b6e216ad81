"""HISTORY and JOURNAL lines, whose tables Strait creates."""
from tests.rig.waiting import wait_until

TABLES = """CREATE TYPE mood AS ENUM ('good'); CREATE TABLE orders (id int PRIMARY KEY, how mood);
    CREATE TABLE lines (id int PRIMARY KEY, note varchar(3)) PARTITION BY RANGE (id);
    CREATE TABLE lines_low PARTITION OF lines FOR VALUES FROM (0) TO (100)"""


def test_a_history_table_is_made_and_outlasts_its_rows(pipeline, source, target):
    source.execute(f"{TABLES}; INSERT INTO orders VALUES (9, 'good')")
    pipeline.start("MAP public.*, TARGET audit.*, HISTORY;").wait()
    pipeline.apply("""INSERT INTO orders VALUES (1, 'good'); UPDATE orders SET id = 2 WHERE id = 1;
                      DELETE FROM orders WHERE id = 9; INSERT INTO lines VALUES (1, 'abc')""")
    pipeline.apply("TRUNCATE orders")
    assert target.rows("""SELECT strait_operation, strait_image, id, how FROM audit.orders
                          ORDER BY strait_position, strait_sequence, strait_image DESC""") == [
        ("INSERT", "AFTER", 1, "good"), ("PK UPDATE", "BEFORE", 1, None),
        ("PK UPDATE", "AFTER", 2, "good"), ("DELETE", "BEFORE", 9, None),
        ("TRUNCATE", "AFTER", None, None)]
    assert target.column("SELECT note FROM audit.lines WHERE strait_time <= now()") == ["abc"]


def test_subscribers_read_consistent_windows_and_purge_what_all_have_read(pipeline, source, target):
    def window(name):
        return [target.column(f"SELECT id FROM sales.{table}_changes WHERE strait_subscriber = %s"
                              " ORDER BY 1", name) for table in ("orders", "lines")]

    def call(function, *values):
        return target.value(f"SELECT sales.journal_{function}({'%s' * len(values)})", *values)

    def sell(number):
        pipeline.apply(f"INSERT INTO orders VALUES ({number}); INSERT INTO lines VALUES ({number})")

    source.execute(TABLES)
    pipeline.start("MAP public.*, TARGET sales.*, JOURNAL;")
    wait_until(lambda: target.value("SELECT count(*) = 2 FROM pg_views WHERE schemaname = 'sales'"))
    for name in "fast", "slow":
        call("subscribe", name)
    sell(1)
    call("extend", "fast")
    sell(2)
    assert (window("fast"), window("slow")) == ([[1], [1]], [[], []])
    call("release", "fast")
    assert (window("fast"), call("purge")) == ([[], []], 0)
    for name in "fast", "slow":
        call("extend", name)
    assert (window("fast"), window("slow")) == ([[2], [2]], [[1, 2], [1, 2]])
    call("release", "slow")
    assert (call("purge"), window("fast")) == (2, [[2], [2]])
