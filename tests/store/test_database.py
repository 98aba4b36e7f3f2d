import pytest

from sbconsole.model.errors import StoreUnusable
from sbconsole.store.database import Database

FIRST = "CREATE TABLE t (a)"
SECOND = "ALTER TABLE t ADD COLUMN b DEFAULT 2"


def written_by(migrations, path):
    database = Database(path, migrations, durable=True)
    database.write("INSERT INTO t (a) VALUES (1)")
    database.close()
    return path


def test_an_older_file_is_migrated_with_its_rows(tmp_path):
    database = Database(written_by([FIRST], tmp_path / "x.db"), [FIRST, SECOND], durable=True)

    assert database.rows("SELECT a, b FROM t") == [(1, 2)]
    database.close()


def test_a_newer_file_is_refused(tmp_path):
    path = written_by([FIRST, SECOND], tmp_path / "x.db")

    with pytest.raises(StoreUnusable, match="newer sbconsole"):
        Database(path, [FIRST], durable=True).rows("SELECT 1")


def test_a_damaged_file_is_named_and_left_as_it_is(tmp_path):
    path = tmp_path / "x.db"
    path.write_bytes(b"not a database" * 100)

    with pytest.raises(StoreUnusable, match=r"x\.db cannot be used"):
        Database(path, [FIRST], durable=True).rows("SELECT 1")
    assert path.read_bytes() == b"not a database" * 100
