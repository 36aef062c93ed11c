"""Keeping the registry in step with the inbox. One replica of ingest does it at a time."""

import logging

from pydantic import ValidationError

from plaquemap.cluster.bus import Bus, Delivery
from plaquemap.cluster.config import Config
from plaquemap.cluster.inbox import Bad, Inbox, Ready, StudyFile, Waiting
from plaquemap.cluster.life import Chime, Life
from plaquemap.cluster.messages import BucketEvent
from plaquemap.cluster.registry import Entry, Registry
from plaquemap.cluster.studies import ReadyStudy, judge_study
from plaquemap.cluster.topology import EVENTS
from plaquemap.core.errors import InputError, OutageError
from plaquemap.formats import layout

_log = logging.getLogger(__name__)
_EVENTS_AT_ONCE = 2000
_GATHERING_S = 1.0
_STUDIES_S = 5.0


class Watcher:
    def __init__(self, config: Config, life: Life) -> None:
        self._life, self._registry = life, Registry(config)
        self._inbox = Inbox(config.need("inbox"))
        self._bucket = config.place("inbox").bucket
        self._config = config
        self._waiting_studies: set[str] = set()

    def watch(self, bus: Bus) -> None:
        """Events are gathered, or an upload of n planes would have its folder listed n times."""
        bus.consume(EVENTS, prefetch=_EVENTS_AT_ONCE)
        listing, gathering = Chime(self._config.listing_seconds), Chime(_GATHERING_S)
        asking = Chime(_STUDIES_S)  # No event in the inbox tells that a study's samples are done.
        events: list[Delivery] = []
        while not self._life.stopping:
            try:
                chime = listing if listing.due or not events else gathering
                if chime.due:
                    with chime.doing():
                        self._look(None if chime is listing else self._keys(events))
                    bus.acknowledge(events)
                    events = []
                    self._life.recovered()
                if self._waiting_studies and asking.due:
                    with asking.doing():
                        self._look({(self._inbox.root / n).key for n in self._waiting_studies})
            except (OutageError, InputError) as error:
                self._life.back_off("Cannot look at the inbox", error)
            events += bus.receive(0.2)

    def _keys(self, events: list[Delivery]) -> set[str]:
        keys: set[str] = set()
        for event in events:
            try:
                keys.update(BucketEvent.model_validate_json(event.body).keys_in(self._bucket))
            except ValidationError:
                _log.warning("A message among the events is no bucket event")
        return keys

    def _look(self, around: set[str] | None) -> None:
        """At the samples around some keys, or at all."""
        samples = self._inbox.scan(around)
        entries = self._registry.entries() if samples or around is None else {}
        # Studies come last, so that they see what has just become of their samples.
        for name, arrival in sorted(samples.items(), key=lambda s: isinstance(s[1], StudyFile)):
            found = self._judge(name, entries) if isinstance(arrival, StudyFile) else arrival
            if isinstance(found, Ready) and found.part and self._has_result(name):
                # Raw data may be on its way out, and ingesting the rest would erase the result.
                found = Waiting(found.part.awaited)
            if entry := _news(name, found, entries.get(name)):
                self._registry.record(entry)
                entries[name] = entry
        if around is None:
            self._waiting_studies &= samples.keys()
            for name in entries.keys() - samples.keys():
                self._lose(entries[name])

    def _judge(self, study: str, entries: dict[str, Entry]) -> Waiting | Bad | ReadyStudy:
        found = judge_study(study, self._config, entries.get)
        self._waiting_studies.discard(study)
        if isinstance(found, Waiting):
            self._waiting_studies.add(study)
        return found

    def _has_result(self, name: str) -> bool:
        return self._registry.out(name).exists(layout.RUN_RECORD)

    def _lose(self, entry: Entry) -> None:
        """Raw data may be moved away. Results stay, and so does the word that they are whole."""
        if entry.state == "done":
            return
        if self._has_result(entry.name):
            gone = "its raw data has left the inbox"
            self._registry.record(Entry(name=entry.name, state="done", message=gone))
        else:
            self._registry.forget(entry.name)


def _news(
    name: str, found: Waiting | Bad | Ready | ReadyStudy, known: Entry | None
) -> Entry | None:
    if isinstance(found, Ready | ReadyStudy):
        part = found.part if isinstance(found, Ready) else None
        if known and (known.fingerprint, bool(known.part)) == (found.fingerprint, bool(part)):
            return None
        whole = Entry(name=name, state="running", fingerprint=found.fingerprint, part=part)
        own = {"settings": found.settings} if isinstance(found, Ready) else {"is_study": True}
        return whole.model_copy(update=own).started_anew()
    state = "waiting" if isinstance(found, Waiting) else "failed"
    entry = Entry(name=name, state=state, message=found.message)
    same = known and (known.state, known.message, known.run) == (state, found.message, "")
    return None if same else entry
