"""Makes or upgrades the cluster's tables, by the numbered scripts in migrations/."""

from pathlib import Path

import psycopg

from bide.cluster.postgres import ANSWER_SECONDS, Address, PostgresConnection, cause
from bide.store.database import StoreError

SCRIPTS = sorted((Path(__file__).parent / "migrations").glob("[0-9]*.sql"))
_LOCK = 0x62696465
_OLDEST_SERVER = 14


def format_of(connection: PostgresConnection) -> int:
    """0 for a database that bide has not used."""
    if not connection.execute("SELECT 1 FROM pg_tables WHERE (schemaname, tablename) = ('bide', 'meta')").fetchone():
        return 0
    return int(connection.execute("SELECT value FROM meta WHERE name = 'format'").fetchall()[0][0])


def check_usable(connection: PostgresConnection, address: Address) -> int:
    """Returns its format."""
    if connection.info.server_version < _OLDEST_SERVER * 10_000:
        raise StoreError(f"{address} is too old. bide needs version {_OLDEST_SERVER} or later.")
    if connection.info.parameter_status("server_encoding") != "UTF8":
        raise StoreError(f"{address} does not hold UTF-8. Make the database with `createdb -E UTF8 -T template0`.")
    if (version := format_of(connection)) > len(SCRIPTS):
        raise StoreError(f"{address} is in format {version}, and this bide reads up to {len(SCRIPTS)}. Upgrade bide.")
    return version


def prepare(connection: PostgresConnection, address: Address) -> None:
    """However many machines do this at once, each script runs once."""
    try:
        if check_usable(connection, address) == len(SCRIPTS):
            return
        connection.patience = None
        with connection.transaction():
            connection.execute("SET LOCAL lock_timeout = '5min'")
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
            if not (version := check_usable(connection, address)):
                if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'bide'").fetchone():
                    connection.execute("CREATE SCHEMA bide")
                connection.execute('CREATE TABLE meta (name text COLLATE "C" PRIMARY KEY, value text NOT NULL)')
                connection.execute("INSERT INTO meta VALUES ('format', '0')")
            for script in SCRIPTS[version:]:
                connection.execute(script.read_text())
            connection.execute("UPDATE meta SET value = %s WHERE name = 'format'", [str(len(SCRIPTS))])
    except psycopg.OperationalError as error:
        raise address.unreachable(error) from None
    except psycopg.Error as error:
        raise StoreError(
            f"cannot make bide's tables in {address}: {cause(error)}. Let its user create the schema `bide`."
        ) from None
    finally:
        connection.patience = ANSWER_SECONDS
