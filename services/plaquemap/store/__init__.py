"""Where a run keeps its objects, and how inputs in a bucket are reached."""

from plaquemap.core.places import BucketPath, PlaceLike, parse_place
from plaquemap.store.base import Store
from plaquemap.store.bucket import BucketStore
from plaquemap.store.folder import FolderStore


def open_store(location: PlaceLike) -> Store:
    """The store at s3://BUCKET/PREFIX or in a folder. Nothing is read or made yet."""
    place = parse_place(location)
    return BucketStore(place) if isinstance(place, BucketPath) else FolderStore(place)
