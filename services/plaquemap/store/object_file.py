"""One version of an object, as a file that libraries can seek in."""

import functools
import io
from collections.abc import Callable
from typing import Any

_CACHE_BYTES = 2**25


class FetchFailure(BaseException):
    """Carries the reason, as its cause, past a decoder that would take any Exception for damage.

    tifffile would even go on without the tag that it could not fetch.
    """


class ObjectFile(io.RawIOBase):
    """A long read fetches just its bytes. A short one fetches whole blocks, which are kept."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int, block_bytes: int) -> None:
        """`fetch` takes a start and a length."""
        self._fetch, self._size, self._block_bytes, self._position = fetch, size, block_bytes, 0

        @functools.lru_cache(maxsize=_CACHE_BYTES // block_bytes)
        def block(start: int) -> bytes:
            return fetch(start, min(block_bytes, size - start))

        self._block = block

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = int(offset) + (0, self._position, self._size)[whence]
        if position < 0:
            raise ValueError("cannot seek to before the start")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        stop = self._size if size is None or size < 0 else min(start + int(size), self._size)
        if stop <= start:
            return b""
        try:
            content = self._between(start, stop)
        except MemoryError:
            raise
        except Exception as error:
            raise FetchFailure from error
        self._position = stop
        return content

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        content = self.read(len(target))
        target[: len(content)] = content
        return len(content)

    def _between(self, start: int, stop: int) -> bytes:
        if stop - start >= self._block_bytes:
            return self._fetch(start, stop - start)
        firsts = range(start - start % self._block_bytes, stop, self._block_bytes)
        return b"".join(self._block(n)[max(0, start - n) : stop - n] for n in firsts)
