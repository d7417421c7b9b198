"""Scores so far, kept on disk so that a killed run can go on.

A score is filed under a hash of its text, so the journal holds no text, each distinct text runs
once, and no row can be lost or repeated: the output is always built afresh from the input's rows.
"""

import hashlib
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeAlias

from pydantic import BaseModel, ValidationError

from evalgap.errors import InputError

# A score, which is None for a text without tokens, and whether the text was cut.
Entry: TypeAlias = tuple[float | None, bool]

_TABLES = """
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS job (description TEXT);
    CREATE TABLE IF NOT EXISTS scores (text BLOB PRIMARY KEY, score REAL, cut INTEGER) WITHOUT ROWID
"""


class Job(BaseModel):
    version: int = 1
    probe: str
    input: str


class Journal:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.resumed: int = database.execute("SELECT count(*) FROM scores").fetchone()[0]
        self.computed = 0

    def scores(
        self, texts: Sequence[str | None], compute: Callable[[list[str]], list[Entry]]
    ) -> list[Entry]:
        """Look each text up, and compute and file those that are new, all or none."""
        keys = {text: hashlib.sha256(text.encode()).digest()[:16] for text in texts if text}
        query = "SELECT score, cut FROM scores WHERE text = ?"
        known = {t: self._database.execute(query, (key,)).fetchone() for t, key in keys.items()}
        if new := [text for text, entry in known.items() if entry is None]:
            known.update(zip(new, compute(new), strict=True))
            with self._database:
                self._database.executemany(
                    "INSERT OR IGNORE INTO scores VALUES (?, ?, ?)",
                    ((keys[text], *known[text]) for text in new),
                )
            self.computed += len(new)
        return [known[text] if text else (None, False) for text in texts]


@contextmanager
def open_journal(path: Path | None, job: Job) -> Iterator[Journal]:
    """The file stays if the block fails after scoring anything. With no path, none is kept."""
    journal, finished = None, False
    try:
        with closing(sqlite3.connect(path or "")) as database:
            database.executescript(_TABLES)
            if earlier := database.execute("SELECT description FROM job").fetchone():
                _check_same(Job.model_validate_json(earlier[0]), job, path)
            else:
                with database:
                    database.execute("INSERT INTO job VALUES (?)", (job.model_dump_json(),))
            journal = Journal(database)
            yield journal
            finished = True
    except (sqlite3.Error, ValidationError) as error:
        raise InputError(
            f"Cannot keep scores in {path} ({str(error).partition(chr(10))[0]}). "
            "Pass --restart, or choose another output."
        ) from error
    finally:
        if path and journal and (finished or not journal.resumed + journal.computed):
            path.unlink(missing_ok=True)


def _check_same(earlier: Job, job: Job, path: Path | None) -> None:
    for part in Job.model_fields:
        if getattr(earlier, part) != getattr(job, part):
            raise InputError(
                f"{path} is from an unfinished run with another {part}. Go on with that {part}, "
                "or pass --restart to score from the beginning."
            )
