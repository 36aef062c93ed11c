"""Reading a job's channel so that no result mixes two versions of its files."""

import functools

from plaquemap.core.errors import InputChangedError
from plaquemap.core.sample import Channel
from plaquemap.formats.images import open_image
from plaquemap.formats.images.reader import Reader


# A replica takes turns among a few samples, and opening one can take a request for each page.
@functools.lru_cache(maxsize=4)
def open_channel(channel: Channel) -> Reader:
    """Call `confirm_unchanged` once all of the channel has been read, by whichever process."""
    source = open_image(channel.path, channel.index)
    if source.pinned:
        _compare(source, channel)
    return source


def confirm_unchanged(channel: Channel) -> None:
    source = open_channel(channel)
    if not source.pinned:
        _compare(source, channel)


def _compare(source: Reader, channel: Channel) -> None:
    if source.fingerprint() != channel.fingerprint:
        raise InputChangedError(channel.path)
