import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from bide.store.database import StoreError
from bide.store.migrate import MIGRATIONS, open_database

CURRENT = len(list(MIGRATIONS.glob("*.sql")))


def query(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return [row[0] for row in connection.execute(sql)]


def state(path):
    later = query(path, "SELECT name FROM sqlite_master WHERE name LIKE 'later%'")
    return query(path, "PRAGMA user_version")[0], later, query(path, "SELECT owner FROM routes")


@pytest.fixture
def store(tmp_path):
    path = str(tmp_path / "bide.db")
    with closing(open_database(path)) as database:
        database.write("INSERT INTO routes VALUES ('kept', '{}')")
    return path


@pytest.fixture
def later(tmp_path):
    """The scripts of a release that is two formats on."""
    folder = shutil.copytree(MIGRATIONS, tmp_path / "migrations")
    for n in (1, 2):
        (folder / f"900{n}_later.sql").write_text(f"CREATE TABLE later{n} (x); -- a last comment")
    return folder


def test_the_scripts_are_numbered_from_one_with_no_gap():
    assert [int(path.name[:4]) for path in sorted(MIGRATIONS.glob("*.sql"))] == list(range(1, CURRENT + 1))


@pytest.mark.posix
def test_an_upgrade_first_keeps_a_private_copy(store, later):
    open_database(store, migrations=later).close()
    copy = f"{store}.format-{CURRENT}"
    assert state(store) == (CURRENT + 2, ["later1", "later2"], ["kept"])
    assert state(copy) == (CURRENT, [], ["kept"])
    assert Path(copy).stat().st_mode & 0o777 == 0o600


def test_a_crash_during_an_upgrade_leaves_the_old_format_and_the_next_start_finishes_it(home, store, later):
    program = f"from bide.store.migrate import *; open_database({store!r}, migrations=Path({str(later)!r}))"
    home.crash_at("migration")
    assert subprocess.run([sys.executable, "-c", program], env=home.env).returncode == -9
    assert state(store) == (CURRENT, [], ["kept"])
    open_database(store, migrations=later).close()
    assert state(store) == (CURRENT + 2, ["later1", "later2"], ["kept"])


def test_a_script_that_fails_undoes_the_whole_upgrade(store, later):
    (later / "9003_broken.sql").write_text("DROP TABLE missing;")
    with pytest.raises(StoreError, match="missing"):
        open_database(store, migrations=later)
    assert state(store) == (CURRENT, [], ["kept"])


@pytest.mark.slow
def test_a_crash_while_the_first_store_is_made_is_not_noticed(home):
    crash = home.crash_at("migration")
    assert home.run("exec", "echo fine").stdout == "fine\n"
    assert not crash.exists()


def test_a_store_whose_installation_has_gone_is_upgraded_without_asking(store, later, tmp_path):
    query(store, f"UPDATE meta SET value = '{tmp_path / 'other'}' WHERE name = 'installation'")
    (tmp_path / "other").mkdir()
    with pytest.raises(StoreError, match="--take-over"):
        open_database(store, migrations=later)
    (tmp_path / "other").rmdir()
    open_database(store, migrations=later).close()


@pytest.mark.slow
def test_a_store_from_a_newer_bide_gives_one_line_and_is_left_untouched(home):
    session = home.start("echo precious")
    home.ended(session)
    home.run("daemon", "stop")
    path = Path(home.paths.database)
    # It dies with the change still in its log, which closing a connection would fold into the file.
    newer = "import os, sqlite3, sys; (c := sqlite3.connect(sys.argv[1])).execute(sys.argv[2]); os._exit(0)"
    subprocess.run([sys.executable, "-c", newer, path, "PRAGMA user_version = 999"], check=True)
    files = [path, Path(f"{path}-wal")]
    before = [file.read_bytes() for file in files]
    for command in (("process", "list"), ("daemon", "repair"), ("daemon", "start", "--take-over")):
        done = home.run(*command)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert str(path) in done.stderr and "Upgrade bide" in done.stderr
    assert [file.read_bytes() for file in files] == before
    assert Path(home.paths.session(session)).exists()
