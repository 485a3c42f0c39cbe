"""Connections that are safe with threads, other processes and fork, and that fail with one clear line."""

import os
import random
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from spanlab.config import private_folder
from spanlab.model import StoreError
from spanlab.model.errors import StoreBusyError
from spanlab.store.sqlite.schema import format_of, migrate

BUSY_SECONDS = 30
_ADVICE = {
    "SQLITE_FULL": "The disk is full. Free some space; what was stored before is unharmed.",
    "SQLITE_IOERR": "The disk may be full: even reading needs a little room. What was stored before is unharmed.",
    "SQLITE_NOTADB": "It is damaged, or not a spanlab store. Move it aside or name another with --store.",
    "SQLITE_CORRUPT": "It is damaged. Move it aside, or rescue it with the sqlite3 program's .recover.",
    "SQLITE_BUSY": f"Another program has held it for {BUSY_SECONDS} seconds.",
    "SQLITE_READONLY": "Make the file and its folder writable, or name another with --store.",
    "SQLITE_CANTOPEN": "Check the path and its permissions.",
}


class Connection:
    """One lazily opened connection, used by one thread at a time."""

    def __init__(self, path: Path, *, writes: bool) -> None:
        self._path = path
        self._writes = writes
        self._db: sqlite3.Connection | None = None
        self._opened: tuple[int, int] | None = None
        self.lock = threading.RLock()
        _CONNECTIONS.add(self)

    @contextmanager
    def use(self) -> Iterator[sqlite3.Connection]:
        with self.lock:
            try:
                # Writing on into a file that was deleted or replaced would lose every span without a sign.
                if self._db is None or self._opened != self._identity():
                    self.close()
                    self._db = self._open()
                    self._opened = self._identity() if self._on_disk else None
                yield self._db
            except (sqlite3.Error, OSError) as error:
                code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
                reason = getattr(error, "strerror", None) or error
                doing = "write to" if self._writes else "read"
                message = f"Cannot {doing} the store {self._path}: {reason}. {_ADVICE.get(code, '')}"
                raise (StoreBusyError if code == "SQLITE_BUSY" else StoreError)(message.strip()) from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """A write takes the lock at once, so that it never fails halfway. A read sees one moment throughout."""
        with self.use() as db:
            db.execute("BEGIN IMMEDIATE" if self._writes else "BEGIN")
            with db:
                yield db

    def close(self) -> None:
        with self.lock:
            if self._db is not None:
                self._db.close()
                self._db = None

    def _identity(self) -> tuple[int, int] | None:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return None
        return status.st_dev, status.st_ino

    def _open(self) -> sqlite3.Connection:
        path = self._path
        self._on_disk = self._writes or path.exists()
        target = str(path) if self._on_disk else ":memory:"
        writable = os.access(path.parent, os.W_OK)
        if self._writes:
            private_folder(path.parent)
            # Closing any descriptor of a file drops this process's locks on it, so an existing one is left alone.
            with _CREATING:
                if not path.exists():
                    path.touch(0o600)
        elif self._on_disk and not writable and not Path(f"{path}-wal").exists():
            target = f"{path.as_uri()}?immutable=1"
        with _CREATING:
            db = sqlite3.connect(target, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        try:
            format_of(db, str(path))
            if self._on_disk and (writable or self._writes):
                _use_wal(db)
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA cache_size = -16000")
            db.execute("PRAGMA wal_autocheckpoint = 4000")
            db.execute("PRAGMA journal_size_limit = 33554432")
            migrate(db, str(path))
        except BaseException:
            db.close()
            raise
        return db


def _use_wal(db: sqlite3.Connection) -> None:
    """This pragma ignores the busy timeout when several processes create the file together."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            with closing(db.execute("PRAGMA journal_mode = WAL")):
                return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(random.SystemRandom().uniform(0.005, 0.05))


_CONNECTIONS: weakref.WeakSet[Connection] = weakref.WeakSet()
_CREATING = threading.Lock()
_held = threading.local()


def _before_fork() -> None:
    """A child would believe that it holds its parent's file locks, so no connection may be open across a fork."""
    _held.connections = sorted(_CONNECTIONS, key=id)
    for connection in _held.connections:
        connection.lock.acquire()
        connection.close()


def _after_fork() -> None:
    for connection in _held.connections:
        connection.lock.release()
    _held.connections = []


def _in_child() -> None:
    for connection in _held.connections:
        connection.lock = threading.RLock()
    _held.connections = []


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
