"""What the results bucket records of each sample, which is all the state that the cluster has.

The last writer of an entry wins. An entry carries the fingerprint of the input that it is about,
so the next listing of the inbox puts right a write that was out of date.
"""

import contextlib
import difflib
import logging
import secrets
from datetime import UTC, datetime, timedelta
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from plaquemap.cluster.config import Config
from plaquemap.cluster.messages import digest
from plaquemap.core.errors import InputError
from plaquemap.core.places import Version
from plaquemap.core.settings import Settings
from plaquemap.formats import layout
from plaquemap.store.base import Store
from plaquemap.store.bucket import BucketStore
from plaquemap.store.endpoint import connect
from plaquemap.store.ownership import WORK

ERROR_FILE = "error.txt"
PROGRESS_REFRESHED = timedelta(seconds=20)
_ENTRIES, _PROGRESS, _DEAD_LETTERS = f"{WORK}/samples", f"{WORK}/progress", f"{WORK}/dead-letters"
_log = logging.getLogger(__name__)

State = Literal["waiting", "running", "done", "failed", "cancelled"]


def now() -> datetime:
    return datetime.now(UTC)


class Part(BaseModel):
    """The thick sections that can be ingested while the rest of a sample is still to come."""

    model_config = ConfigDict(frozen=True)

    sections: tuple[int, ...]
    awaited: str


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    state: State
    message: str = ""
    since: datetime = Field(default_factory=now)
    fingerprint: str = ""
    settings: Settings | None = None
    run: str = ""
    """These three are empty unless the inbox held the whole sample, or a part that can be begun."""
    part: Part | None = None
    is_study: bool = False
    """A study that is ready has no `settings`, and its run is a single task."""

    def becoming(self, state: State, message: str) -> Self:
        return self.model_copy(update={"state": state, "message": message, "since": now()})

    def started_anew(self) -> Self:
        """With a new run, which makes all work of the last one outdated."""
        return self.becoming("running", "").model_copy(update={"run": secrets.token_hex(8)})


class Progress(BaseModel):
    """The coordinator's last word on a run. Nothing depends on it but `status`."""

    run: str
    stage: str
    share: float
    seconds_left: float | None
    at: datetime = Field(default_factory=now)

    def is_news_after(self, earlier: Self | None) -> bool:
        if earlier is None or self.at - earlier.at > PROGRESS_REFRESHED:
            return True
        return (self.stage, self.share) != (earlier.stage, earlier.share)


class Registry:
    def __init__(self, config: Config) -> None:
        self._store = BucketStore(config.place("results"))
        self._seen: dict[str, tuple[Version | None, Entry | None]] = {}

    def out(self, name: str) -> Store:
        """A sample's output."""
        return self._store.under(name)

    def entry(self, name: str) -> Entry | None:
        return self._read(_key(_ENTRIES, name), Entry)

    def entries(self) -> dict[str, Entry]:
        """By name. Only those that changed since the last call are read."""
        listed = connect().listing(self._store.root / _ENTRIES, deep=True)
        versions = {f"{_ENTRIES}/{key.rpartition('/')[2]}": version for key, version in listed}
        for key, version in versions.items():
            if key not in self._seen or self._seen[key][0] != version:
                self._seen[key] = version, self._read(key, Entry)
        self._seen = {key: self._seen[key] for key in versions}
        return {entry.name: entry for _, entry in self._seen.values() if entry}

    def find(self, name: str) -> Entry:
        """By a name that a user typed."""
        if entry := self.entry(name.strip("/")):
            return entry
        close = difflib.get_close_matches(name[:500], self.entries(), n=1)
        cure = f"Did you mean {close[0]!r}?" if close else "`plaquemap status` lists them all."
        raise InputError(f"The cluster has not seen a sample {name!r:.200} yet. {cure}")

    def running(self, name: str, run: str) -> Entry | None:
        """The sample's entry, if that run is still wanted."""
        entry = self.entry(name)
        return entry if entry and entry.state == "running" and entry.run == run else None

    def record(self, entry: Entry) -> None:
        """A failure is also put where its owner will look for results."""
        if entry.state == "failed":
            # The fault may be a name that the results bucket cannot keep either.
            with contextlib.suppress(InputError):
                self._write_error(entry)
        else:
            self._withdraw_error(entry.name)
        self._store.write(_key(_ENTRIES, entry.name), entry.model_dump_json().encode())
        _log.info(
            "Sample", extra={"sample": entry.name, "state": entry.state, "about": entry.message}
        )

    def end(self, name: str, run: str, state: State, message: str) -> None:
        """Does nothing to a run that is over already."""
        if entry := self.running(name, run):
            self.record(entry.becoming(state, message))

    def forget(self, name: str) -> None:
        self._withdraw_error(name)
        self._store.delete(_key(_ENTRIES, name))

    def progress(self, entry: Entry) -> Progress | None:
        progress = self._read(_key(_PROGRESS, entry.name), Progress)
        return progress if progress and progress.run == entry.run else None

    def show_progress(self, name: str, progress: Progress | None) -> None:
        if progress:
            self._store.write(_key(_PROGRESS, name), progress.model_dump_json().encode())
        else:
            self._store.delete(_key(_PROGRESS, name))

    def keep_dead_letter(self, body: bytes) -> str:
        """Returns where."""
        key = f"{_DEAD_LETTERS}/{digest(body)}.json"
        self._store.write(key, body)
        return str(self._store.root / key)

    def _write_error(self, entry: Entry) -> None:
        out, text = self.out(entry.name), f"{entry.message}\n"
        if out.exists(layout.RUN_RECORD) or out.exists(layout.STUDY_RECORD):
            text += "The results beside this file are those of an earlier version of the sample.\n"
        out.write(ERROR_FILE, text.encode())

    def _withdraw_error(self, name: str) -> None:
        earlier = self.entry(name)
        if earlier and earlier.state == "failed":
            with contextlib.suppress(InputError):
                self.out(name).delete(ERROR_FILE)

    def _read[Model: BaseModel](self, key: str, model: type[Model]) -> Model | None:
        try:
            return model.model_validate_json(self._store.read(key))
        except FileNotFoundError:
            return None
        except ValidationError, InputError:
            _log.warning("A damaged record is taken as absent", extra={"key": key})
            return None


def _key(prefix: str, name: str) -> str:
    return f"{prefix}/{digest(name.encode(errors='replace'))}.json"
