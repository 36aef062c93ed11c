"""`plaquemap retry`: start a sample in the cluster again."""

from plaquemap.api.status import SampleStatus, status_of
from plaquemap.cluster.config import read_config
from plaquemap.cluster.registry import Registry
from plaquemap.core.errors import InputError, ending_on_outage


def retry(sample: str) -> SampleStatus:
    """Finished work is kept: only what is missing or out of date is done."""
    registry = Registry(read_config())
    with ending_on_outage():
        entry = registry.find(sample)
        if not entry.run:
            raise InputError(
                f"{status_of(entry, registry).summary()}\n"
                "It starts by itself once it is whole and right in the inbox."
            )
        entry = entry.started_anew()
        registry.record(entry)
        return status_of(entry, registry)
