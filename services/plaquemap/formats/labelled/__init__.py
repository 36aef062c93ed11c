"""Folders of labelled blocks, as docs/labels.md describes them."""

from plaquemap.formats.labelled.folder import read_labelled, read_mask

__all__ = ["read_labelled", "read_mask"]
