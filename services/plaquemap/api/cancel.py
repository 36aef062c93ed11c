"""`plaquemap cancel`: stop the cluster's work on a sample."""

from plaquemap.api.status import SampleStatus, status_of
from plaquemap.cluster.config import read_config
from plaquemap.cluster.registry import Registry
from plaquemap.core.errors import InputError, ending_on_outage


def cancel(sample: str) -> SampleStatus:
    """Its running tasks end within seconds. Finished work is kept for a `retry`."""
    registry = Registry(read_config())
    with ending_on_outage():
        entry = registry.find(sample)
        if entry.state == "running":
            entry = entry.becoming("cancelled", "`plaquemap retry` goes on where it stopped")
            registry.record(entry)
        elif entry.state != "cancelled":
            cure = " Take it out of the inbox if it is not to start." * (entry.state == "waiting")
            raise InputError(f"{entry.name!r} is not running: its state is {entry.state}.{cure}")
        return status_of(entry, registry)
