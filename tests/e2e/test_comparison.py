"""The comparison that the other tests rely on must be able to fail."""
import pytest

from tests.rig.compare import row_differences, schema_differences

SCHEMA = """
    CREATE TABLE "odd %s name" (whole float8, note text);
    INSERT INTO "odd %s name" VALUES (0, ''), (0, ''), (1, NULL)"""


@pytest.mark.parametrize("change", [
    """INSERT INTO "odd %s name" VALUES (0, ''), (0, '')""",
    """UPDATE "odd %s name" SET whole = '-0' WHERE whole = 0""",
    """UPDATE "odd %s name" SET note = '' WHERE note IS NULL""",
    "CREATE TABLE extra ()",
])
def test_a_changed_row_is_found(source, target, change):
    source.execute(SCHEMA)
    target.execute(SCHEMA)
    assert row_differences(source, target) == []
    target.execute(change)
    assert row_differences(source, target) != []


def test_a_missing_index_is_found(new_database, programs):
    source, target = new_database("source"), new_database("target", programs)
    source.execute(SCHEMA)
    target.execute(SCHEMA)
    assert schema_differences(source, target) == []
    source.execute("""CREATE INDEX by_note ON "odd %s name" (note)""")
    assert "by_note" in "".join(schema_differences(source, target))
