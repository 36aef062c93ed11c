"""The first and the last piece of a run, which the ingest service does."""

from collections.abc import Sequence

from plaquemap.cluster.inbox import Inbox, Ready
from plaquemap.cluster.order import Order, read_order
from plaquemap.cluster.registry import Entry, Registry
from plaquemap.core.errors import InputChangedError, InputError
from plaquemap.core.places import BucketPath
from plaquemap.formats import layout
from plaquemap.runtime.assembled import is_unassembled, with_assembly
from plaquemap.runtime.assembly_steps import section_step
from plaquemap.runtime.planner import plan
from plaquemap.runtime.record import write_record
from plaquemap.runtime.settling import settle_job
from plaquemap.runtime.steps import Ledger
from plaquemap.store.ownership import mark_key


def prepare(entry: Entry, registry: Registry, inbox: BucketPath) -> None:
    """Settle the job and remove what it makes outdated. No earlier run is writing any more."""
    assert entry.settings
    out = registry.out(entry.name)
    if read_order(out, entry.run):
        return
    try:
        arrived = _unread(entry.part.sections, Ledger(out)) if entry.part else None
        job = with_assembly(settle_job(entry.settings, arrived), out)
    except InputError:
        _check_unchanged(entry, inbox)
        raise
    steps = plan(job)
    out.write(mark_key("run"), b"")
    Ledger(out).prepare(steps, layout.RUN_RECORD, whole=not entry.part)
    Order(run=entry.run, job=job, folders=[step.folder for step in steps]).write(out)


def seal(entry: Entry, registry: Registry, inbox: BucketPath) -> None:
    """Write run.json, if the result is whole and is that of what the inbox holds now."""
    if entry.part:
        ingested = f"{entry.part.awaited}; {len(entry.part.sections):,} ingested"
        registry.end(entry.name, entry.run, "waiting", ingested)
        return
    _check_unchanged(entry, inbox)
    out = registry.out(entry.name)
    order, ledger = read_order(out, entry.run), Ledger(out)
    if order is None or ledger.unfinished(steps := order.steps()):
        raise InputError(f"Files in {out.root} were removed during the run.")
    for step in steps:
        ledger.tidy(step)
    if is_unassembled(order.job):  # The next run can plan the rest.
        if registry.running(entry.name, entry.run):
            registry.record(entry.started_anew())
        return
    record = write_record(order.job, steps, out)
    registry.end(entry.name, entry.run, "done", "; ".join(record["findings"]))


def _unread(sections: Sequence[int], ledger: Ledger) -> Sequence[int]:
    """Checking the others at each arrival would cost n². The whole sample's job checks them all."""
    return [n for n in sections if not ledger.was_closed(section_step(n))] or sections[-1:]


def _check_unchanged(entry: Entry, inbox: BucketPath) -> None:
    found = Inbox(inbox).look_at(entry.name)
    if not isinstance(found, Ready) or found.fingerprint != entry.fingerprint:
        raise InputChangedError("The sample")
