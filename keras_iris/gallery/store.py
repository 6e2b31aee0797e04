"""A gallery's file: one SQLite database. docs/gallery.md gives its format."""

from __future__ import annotations

import os
import sqlite3
import struct
import unicodedata
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_iris.datasets.layouts import IMAGE_SUFFIXES
from keras_iris.datasets.sample import checked_side
from keras_iris.encoding.encoder import Encoder
from keras_iris.encoding.template import Template, checked_template
from keras_iris.gallery.connection import FileVersion, create_fork_lock, open_connection, read_file_version
from keras_iris.matching.stack import Stack

if TYPE_CHECKING:
    from keras_iris.index.shortlist import Shortlist

FORMAT = 1
APPLICATION = int.from_bytes(b"IRIS")
CHECKED = 20_000  # templates that are checked before the first enrolment, whose time must not grow with the gallery

_SCHEMA = (
    "CREATE TABLE encoder (record TEXT NOT NULL, fingerprint TEXT NOT NULL)",
    """CREATE TABLE templates (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        subject TEXT NOT NULL,
        side TEXT NOT NULL,
        source TEXT NOT NULL,
        enrolled TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
        redundancy REAL NOT NULL,
        checksum INTEGER NOT NULL,
        bits BLOB NOT NULL
    )""",
    "CREATE INDEX eyes ON templates (subject, side, checksum)",
    f"PRAGMA application_id = {APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)
# Added at the first enrolment. Releases that do not know these columns read and write the file all the same.
_ADDED_COLUMNS = {
    "digest": (
        "ALTER TABLE templates ADD COLUMN digest TEXT",
        "CREATE INDEX files ON templates (digest, subject, side) WHERE digest IS NOT NULL",
    ),
    "roll_deg": ("ALTER TABLE templates ADD COLUMN roll_deg REAL NOT NULL DEFAULT 0",),
    "overlay_fraction": ("ALTER TABLE templates ADD COLUMN overlay_fraction REAL NOT NULL DEFAULT 0",),
}
_FROM_FILE = "SELECT 1 FROM templates WHERE digest = :digest AND subject = :subject AND side = :side"
_SAME_BITS = """SELECT 1 FROM templates
    WHERE subject = :subject AND side = :side AND checksum = :checksum AND bits = :bits"""


@dataclass(frozen=True)
class Enrolment:
    """A template and whose it is. `side` is "L", "R" or ""; `source` is any note of where it came from.

    An eye gets no second template with the same `digest`, which is that of the image's file.
    """

    template: Template
    subject: str
    side: str = ""
    source: str = ""
    digest: str = ""


class Store:
    """The templates in one file. Any thread may call it, and other processes may use the file at the same time.

    Each transaction has its own connection. A persistent one would keep stale pages after the file is restored in
    place and write them back, and would be inherited by forked processes.

    Args:
        new_encoder: if given, a file that is missing or empty becomes a gallery of this encoder.
    """

    def __init__(self, path: Path, new_encoder: Encoder | None) -> None:
        self.path = path
        if path.is_dir():
            raise ValueError(f"{path} is a folder; a gallery is one file, such as people.db")
        if not path.exists():
            if new_encoder is None:
                raise ValueError(f"there is no gallery at {path}; enrolling makes one")
            if path.suffix.lower() in {*IMAGE_SUFFIXES, ".csv"}:
                raise ValueError(f"{path} is named like an input; the gallery comes first, such as people.db")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)
        self._file = path.stat()
        self._lock = create_fork_lock()
        self._connection: sqlite3.Connection | None = None
        self._is_checked = False
        self._is_closed = False
        self._cached_version: FileVersion | None = None
        self._forget()
        self.encoder = self._open(new_encoder)

    def _open(self, new_encoder: Encoder | None) -> Encoder:
        with self._open_database() as database, database:
            _value(database, "PRAGMA schema_version")  # A read rolls back an interrupted creation, to an empty file.
            if new_encoder and not self.path.stat().st_size:
                database.execute("BEGIN IMMEDIATE")
                if not database.execute("SELECT 1 FROM sqlite_master").fetchone():  # Another process may have won.
                    self.path.chmod(0o600)
                    for statement in _SCHEMA:
                        database.execute(statement)
                    database.execute(
                        "INSERT INTO encoder VALUES (?, ?)", (new_encoder.to_json(), new_encoder.fingerprint)
                    )
        with self._open_database() as database:
            self._validate_format(database)
            try:
                ((record, fingerprint),) = database.execute("SELECT record, fingerprint FROM encoder")
                encoder = Encoder.from_json(record)
            except (ValueError, TypeError) as error:
                raise ValueError(f"{self.path} is damaged, or from a newer keras-iris: {error}") from error
        if encoder.fingerprint != fingerprint:
            raise ValueError(f"{self.path} is damaged: its encoder is not the one that made its templates")
        return encoder

    def _validate_format(self, database: sqlite3.Connection) -> None:
        if _value(database, "PRAGMA application_id") != APPLICATION:
            raise ValueError(f"{self.path} is not a gallery")
        if (version := _value(database, "PRAGMA user_version")) > FORMAT:
            raise ValueError(f"{self.path} has format {version}, newer than {FORMAT}; upgrade keras-iris")

    def close(self) -> None:
        with self._lock:
            self._forget()
            self._is_closed = True

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.ProgrammingError as error:
            raise ValueError(f"{self.path}: {error}") from error
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
            if name == "SQLITE_NOTADB":
                raise ValueError(f"{self.path} is not a gallery") from error
            if name == "SQLITE_AUTH":
                raise ValueError(f"{self.path} holds a trigger or a view, and those are never run; drop it") from error
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_ERROR")):
                raise ValueError(f"{self.path} is damaged: {error}") from error
            raise OSError(f"{self.path}: {error}") from error

    @contextmanager
    def _open_database(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained():
            if self._is_closed:
                raise ValueError(f"{self.path}: the gallery is closed")
            if not (self.path.exists() and os.path.samestat(self.path.stat(), self._file)):
                raise OSError(f"{self.path} has been replaced or deleted since it was opened; open it again")
            with closing(open_connection(self.path)) as database:
                yield database

    @contextmanager
    def _transaction(self, kind: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        """Begin a transaction, or join the one that this thread has open."""
        with self._lock:
            if self._connection:
                yield self._connection
                return
            with self._open_database() as database, database:
                database.execute(f"BEGIN {kind}")
                self._validate_format(database)
                if database.execute("SELECT fingerprint FROM encoder").fetchall() != [(self.encoder.fingerprint,)]:
                    raise OSError(f"{self.path} has been replaced by a gallery of another encoder; open it again")
                self._connection = database
                self._is_cache_validated = False
                try:
                    yield database
                finally:
                    self._connection = None

    @contextmanager
    def lock_for_writing(self) -> Iterator[None]:
        """Run the enclosed calls as one transaction, which excludes other writers and is committed on exit."""
        with self._lock:
            try:
                with self._transaction("IMMEDIATE"):
                    yield
            finally:
                self._cached_version = None  # The cache may hold rows that were rolled back.

    def query(self, statement: str) -> list[Any]:
        with self._transaction() as database:
            return database.execute(statement).fetchall()

    def add(self, enrolments: Iterable[Enrolment]) -> int:
        """Store all or none, and return how many were not there yet. They are on the disk when this returns."""
        rows = [self._row(enrolment) for enrolment in enrolments]
        self.check()
        with self._transaction("IMMEDIATE") as database:
            for column, statements in _ADDED_COLUMNS.items():
                for statement in () if _has_column(database, column) else statements:
                    database.execute(statement)
            return database.executemany(
                f"""INSERT INTO templates
                (subject, side, source, redundancy, checksum, bits, digest, roll_deg, overlay_fraction)
                SELECT :subject, :side, :source, :redundancy, :checksum, :bits, :digest, :roll_deg, :overlay_fraction
                WHERE NOT EXISTS ({_FROM_FILE}) AND NOT EXISTS ({_SAME_BITS})""",
                rows,
            ).rowcount

    def holds(self, digest: str, subject: str, side: str) -> bool:
        self.check()
        with self._transaction() as database:
            names = {"digest": digest, "subject": subject, "side": side}
            return _has_column(database, "digest") and bool(database.execute(_FROM_FILE, names).fetchone())

    def contains_enrolment(self, enrolment: Enrolment) -> bool:
        """Return whether `add` would skip `enrolment` as already stored."""
        with self._transaction() as database:
            has_same_bits = bool(database.execute(_SAME_BITS, self._row(enrolment)).fetchone())
            return has_same_bits or self.holds(enrolment.digest, enrolment.subject, enrolment.side)

    def read_enrolments(self, subject: str) -> list[Enrolment]:
        """Return the stored templates of `subject`, without their digests."""
        with self._transaction() as database:
            columns = f"bits, redundancy, side, source, {_get_measure_expressions(database)}"
            rows = database.execute(f"SELECT {columns} FROM templates WHERE subject = ?", [subject]).fetchall()
        enrolments = []
        for bits, redundancy, side, source, roll_deg, overlay_fraction in rows:
            packed = np.frombuffer(bits, np.uint8).reshape(2, -1)
            template = Template(self.encoder, packed, redundancy, roll_deg, overlay_fraction)
            enrolments.append(Enrolment(template, subject, side, source))
        return enrolments

    def _row(self, enrolment: Enrolment) -> dict[str, object]:
        template, subject, side = (
            checked_template(enrolment.template),
            checked_subject(enrolment.subject),
            checked_side(enrolment.side),
        )
        template.require(self.encoder)
        bits = template.packed.tobytes()
        return {
            "subject": subject,
            "side": side,
            "source": str(enrolment.source).encode(errors="backslashreplace").decode(),
            "redundancy": template.redundancy,
            "checksum": _checksum(subject, side, template.redundancy, bits),
            "bits": bits,
            "digest": str(enrolment.digest) or None,
            "roll_deg": float(template.roll_deg),
            "overlay_fraction": float(template.overlay_fraction),
        }

    def remove(self, subjects: Sequence[str], side: str) -> int:
        """Erase the subjects' templates, of one side or all. If one of them has none, nothing is erased."""
        count = 0
        with self._lock:
            with self._transaction("IMMEDIATE") as database:
                for subject in subjects:
                    statement = "DELETE FROM templates WHERE subject = :subject AND :side IN ('', side)"
                    if not (erased := database.execute(statement, {"subject": subject, "side": side}).rowcount):
                        what = f"{subject!r}, side {side}" if side else repr(subject)
                        raise ValueError(f"{self.path} has no template of {what}; nothing was removed")
                    count += erased
            self._forget()
            try:
                with self._open_database() as database:
                    database.execute("VACUUM")  # Splitting a page leaves copies that secure_delete does not see.
            except (OSError, ValueError) as error:
                raise OSError(
                    f"the templates are removed, but {self.path} could not be rebuilt ({error}), so pieces may remain. "
                    "Free some disk space; the next removal, or SQLite's VACUUM, then clears them"
                ) from error
        return count

    def _forget(self) -> None:
        self._stack: Stack | None = None
        self._shortlist: Shortlist | None = None
        self._eyes: list[tuple[str, str]] = []
        self._last = 0
        self._checksum_sum = 0
        self._cached_version = None
        self._is_cache_validated = False  # in the open transaction

    def load(self) -> tuple[Stack, list[tuple[str, str]]]:
        """Every template, and the (subject, side) of each. Only what is new since the last call is read.

        The list is the same object for as long as templates are only appended.
        """
        with self._transaction() as database:
            version = read_file_version(self.path, database)
            is_unchanged = version is not None and version == self._cached_version
            is_valid = self._is_cache_validated or is_unchanged or self._is_cache_current(database)
            new_count = _value(database, f"SELECT count(*) FROM templates WHERE id > {self._last}") if self._last else 0
            if not (self._stack and self._eyes and is_valid and len(self._eyes) + new_count <= len(self._stack)):
                self._forget()
                count = _value(database, "SELECT count(*) FROM templates")
                self._stack = Stack.empty(self.encoder, count + count // 4 + 64)
            self._read_new(database, self._stack)
            self._cached_version = version
            self._is_cache_validated = True
            self._is_checked = True
            return self._stack[: len(self._eyes)], self._eyes

    def _is_cache_current(self, database: sqlite3.Connection) -> bool:
        """Return whether the file still holds exactly the cached templates, apart from later ones."""
        # The unary plus makes SQLite scan the covering index, and not the table with its blobs.
        statement = "SELECT count(*), coalesce(sum(checksum), 0) FROM templates WHERE +id <= ?"
        return bool(database.execute(statement, [self._last]).fetchone() == (len(self._eyes), self._checksum_sum))

    def load_sketched(self) -> tuple[Stack, list[tuple[str, str]], Shortlist]:
        """What `load` gives, and the sketches of those templates."""
        from keras_iris.index.shortlist import Shortlist  # imports Numba, which enrolling need not wait for

        with self._lock:
            stack, eyes = self.load()
            self._shortlist = self._shortlist or Shortlist(self.encoder, len(self._stack or stack))
            self._shortlist.update(stack)
            return stack, eyes, self._shortlist

    def _checked_rows(self, database: sqlite3.Connection, after: int) -> Iterator[list[Any]]:
        size = self.encoder.size
        columns = f"id, subject, side, redundancy, checksum, bits, {_get_measure_expressions(database)}"
        rows = database.execute(f"SELECT {columns} FROM templates WHERE id > ? ORDER BY id", [after])
        with closing(rows):
            while batch := rows.fetchmany(512):
                for number, subject, side, redundancy, checksum, bits, roll_deg, overlay_fraction in batch:
                    try:
                        intact = len(bits) == 2 * size and _checksum(subject, side, redundancy, bits) == checksum
                        # The checksum leaves these out, as earlier releases expect.
                        intact &= abs(roll_deg) <= 180 and 0 <= overlay_fraction <= 1
                    except TypeError, struct.error:
                        intact = False
                    if not intact:
                        raise ValueError(
                            f"{self.path} is damaged: template {number}, of {subject!r}, fails its checksum. "
                            "Restore the file, or remove that subject and enrol them again"
                        )
                yield batch

    def check(self) -> None:
        """Raise `ValueError` if one of the latest templates is damaged. A search checks them all, as it reads them."""
        if not self._is_checked:
            with self._transaction() as database:
                latest = _value(database, "SELECT coalesce(max(id), 0) FROM templates")
                deque(self._checked_rows(database, latest - CHECKED), 0)
                self._is_checked = True

    def _read_new(self, database: sqlite3.Connection, stack: Stack) -> None:
        size = self.encoder.size
        for batch in self._checked_rows(database, self._last):
            numbers, subjects, sides, redundancies, checksums, blobs, rolls_deg, overlays = zip(*batch, strict=True)
            places = slice(len(self._eyes), len(self._eyes) + len(batch))
            stack.packed[places, :, :size] = np.frombuffer(b"".join(blobs), np.uint8).reshape(-1, 2, size)
            stack.redundancy[places] = redundancies
            stack.roll_deg[places] = rolls_deg
            stack.overlay_fraction[places] = overlays
            self._eyes += zip(subjects, sides, strict=True)
            self._last = numbers[-1]
            self._checksum_sum += sum(checksums)


def checked_subject(subject: str) -> str:
    """The name with plain single spaces, and with accents in one form: macOS and Windows spell them differently."""
    if (
        not isinstance(subject, str)
        or not subject.strip()
        or any(c < " " or "\ud800" <= c < "\ue000" for c in subject.strip())
    ):
        raise ValueError(f"a subject is a name on one line, as text. Received: {subject!r}")
    return unicodedata.normalize("NFC", " ".join(subject.split()))


def _checksum(subject: str, side: str, redundancy: float, bits: bytes) -> int:
    return zlib.crc32(bits, zlib.crc32(f"{subject}\n{side}\n".encode() + struct.pack("<f", redundancy)))


def _has_column(database: sqlite3.Connection, name: str) -> bool:
    return any(column[1] == name for column in database.execute("PRAGMA table_info(templates)").fetchall())


def _get_measure_expressions(database: sqlite3.Connection) -> str:
    """Return the SQL expressions of `roll_deg` and `overlay_fraction`. Each is 0 in a file without its column."""
    return ", ".join(name if _has_column(database, name) else "0.0" for name in ("roll_deg", "overlay_fraction"))


def _value(database: sqlite3.Connection, statement: str) -> int:
    return int(database.execute(statement).fetchone()[0])
