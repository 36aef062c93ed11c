"""Serving a result's image to the browser, by ranges, from a folder or a bucket."""

import asyncio
import re
from collections.abc import Mapping

from tornado.web import HTTPError, RequestHandler

from plaquemap.core.places import lies_in
from plaquemap.formats.images.reader import naming_damage
from plaquemap.store.inputs import InputPath, open_binary, size_of

_RANGE = re.compile(r"bytes=(\d*)-(\d*)")


class _Inert(RequestHandler):
    def set_default_headers(self) -> None:
        # A result may have come from somebody else, so nothing in it may run as a page.
        self.set_header("Content-Type", "application/octet-stream")
        self.set_header("X-Content-Type-Options", "nosniff")


class Documents(_Inert):
    """What is made for the viewer and never stored."""

    def initialize(self, documents: Mapping[str, bytes]) -> None:
        self._documents = documents

    def get(self, name: str) -> None:
        if name not in self._documents:
            raise HTTPError(404)
        self.write(self._documents[name])


class Files(_Inert):
    def initialize(self, root: InputPath) -> None:
        self._root = root

    async def head(self, key: str) -> None:
        self.set_header("Content-Length", await asyncio.to_thread(self._size, key))

    async def get(self, key: str) -> None:
        size = await asyncio.to_thread(self._size, key)
        start, stop = 0, size
        if asked := _RANGE.fullmatch(self.request.headers.get("Range", "")):
            first, last = asked.groups()
            start = int(first) if first else max(0, size - int(last or 0))
            stop = min(size, int(last) + 1) if first and last else size
            if start >= stop:
                raise HTTPError(416)
            self.set_status(206)
            self.set_header("Content-Range", f"bytes {start}-{stop - 1}/{size}")
        self.write(await asyncio.to_thread(self._read, key, start, stop))

    def _size(self, key: str) -> int:
        plain = {"", ".", ".."}.isdisjoint(key.split("/")) and "\0" not in key
        if not (plain and lies_in(file := self._root / key, self._root) and file.is_file()):
            raise HTTPError(404)
        return size_of(file)

    def _read(self, key: str, start: int, stop: int) -> bytes:
        with naming_damage(self._root / key), open_binary(self._root / key) as file:
            file.seek(start)
            return file.read(stop - start)
