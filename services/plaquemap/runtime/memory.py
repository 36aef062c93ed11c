"""Making memory cheap for a process that does tasks.

Every task fills arrays of the sizes that the last one freed. Left to itself, glibc hands those
back to the system, which then clears them again page by page: a fifth of a run's time.
"""

import ctypes
import gc
import platform
from collections.abc import Callable

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -3, -4, -8
_THRIFTY = {_TRIM_THRESHOLD: 2**30, _MMAP_MAX: 0, _ARENA_MAX: 1}
_USUAL = {_TRIM_THRESHOLD: 2**26, _MMAP_MAX: 2**16, _MMAP_THRESHOLD: 2**25}
"""Where glibc's own tuning ends up, for it does not start again."""


def reuse_memory() -> Callable[[], None]:
    """Returns the function that restores the usual settings."""
    thresholds = gc.get_threshold()
    # Otherwise the collector walks all that has been imported, again and again.
    gc.set_threshold(100_000)
    _set_allocator(_THRIFTY)

    def restore() -> None:
        gc.set_threshold(*thresholds)
        _set_allocator(_USUAL)

    return restore


def _set_allocator(options: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for option, value in options.items():
            libc.mallopt(option, value)
        libc.malloc_trim(0)
