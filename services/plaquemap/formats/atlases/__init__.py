"""Atlases: BrainGlobe's names and folders, and the files that Allen and Waxholm publish."""

from plaquemap.formats.atlases.brainglobe import (
    atlas_files,
    atlas_fingerprint,
    load_atlas,
    write_atlas,
)

__all__ = ["atlas_files", "atlas_fingerprint", "load_atlas", "write_atlas"]
