"""Neuroglancer's own server, bound to this machine, with a result's image added to it."""

import secrets
from typing import TYPE_CHECKING

import neuroglancer as ng

from plaquemap.core.errors import InputError
from plaquemap.store.inputs import InputPath
from plaquemap.viewer.files import Documents, Files

if TYPE_CHECKING:
    from plaquemap.viewer.scene import Scene


class Site:
    """Other users of the machine can reach the port, so every address holds a secret."""

    def __init__(self, port: int) -> None:
        ng.set_server_bind_address("127.0.0.1", port)
        try:
            self._viewer = ng.Viewer(allow_credentials=False)
        except (OSError, OverflowError) as error:
            raise InputError(
                f"Cannot serve on port {port}: {error}. Give another --port."
            ) from None
        self._secret = secret = secrets.token_hex(20)
        address = ng.server.get_server_url()
        self.files, self.made = f"{address}/{secret}/files", f"{address}/{secret}/made"

    def show(self, scene: Scene, image: InputPath) -> ng.Viewer:
        handlers = [
            (f"/{self._secret}/files/(.*)", Files, {"root": image}),
            (f"/{self._secret}/made/(.*)", Documents, {"documents": scene.documents}),
        ]
        ng.server.global_server.app.add_handlers(".*", handlers)
        self._viewer.set_state(scene.state)
        return self._viewer
