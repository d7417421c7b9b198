"""Embeddings kept between runs, under hashes of the model and a batch of texts.

The cache only ever saves time: whatever goes wrong with it, the texts are embedded again.
"""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

MOST_BYTES = 200_000_000
SECONDS_TO_WAIT = 5.0


def recall(keys: list[bytes]) -> dict[bytes, bytes]:
    found = {}
    with _forgiving(), _database() as database:
        for key in keys:
            query = "SELECT CAST(vector AS BLOB), checksum FROM vectors WHERE key = ?"
            for vector, checksum in database.execute(query, (key,)):
                if vector and checksum == zlib.crc32(key + vector):
                    found[key] = vector
    return found


def remember(vectors: dict[bytes, bytes]) -> None:
    """Store the vectors, and drop the oldest beyond the size limit."""
    if not vectors:
        return
    rows = [(key, vector, zlib.crc32(key + vector)) for key, vector in vectors.items()]
    with _forgiving(), _database() as database:
        database.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", rows)
        database.execute(
            """DELETE FROM vectors WHERE rowid IN (SELECT id FROM (
                SELECT rowid AS id, SUM(LENGTH(vector)) OVER (ORDER BY rowid DESC) AS bytes
                FROM vectors) WHERE bytes > ?)""",
            (MOST_BYTES,),
        )


def cache_file() -> Path:
    folder = os.environ.get("EVALGAP_CACHE") or user_cache_path("evalgap", appauthor=False)
    return Path(folder).expanduser() / "embeddings-1.sqlite"


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    path = cache_file()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Embeddings give away something of their texts. SQLite's journal takes the same mode.
    path.touch(mode=0o600)
    with closing(sqlite3.connect(path, timeout=SECONDS_TO_WAIT)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, vector, checksum)")
        yield database


@contextmanager
def _forgiving() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError):
        pass  # Busy, full or read-only.
    except sqlite3.DatabaseError:
        with suppress(OSError):
            cache_file().unlink()
