"""VISoR's .vsr folders: a Zarr array of oblique stacks for each thick section."""

from plaquemap.core.places import Place

RAW_IMAGES = "visor_raw_images"


def is_vsr(place: Place) -> bool:
    """By name, so that it holds of a folder that has not begun to arrive."""
    return place.suffix.lower() == ".vsr"
