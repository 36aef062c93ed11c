"""The picture that `check` draws: three sections through each channel, with the sides named."""

import io
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from PIL.PngImagePlugin import PngInfo

from plaquemap.core.geometry import Vector
from plaquemap.core.orientation import side_labels

_SIGNATURE = "plaquemap check"
_PANEL, _MARGIN, _TITLE = 400, 34, 26
_CELL = _PANEL + 2 * _MARGIN
_AXES = "planes (z)", "rows (y)", "columns (x)"
_TEXT, _SIDE = "#dddddd", "#ffd23f"


def draw_preview(
    thumbnails: Mapping[str, np.ndarray], extent_um: Vector, orientation: str | None
) -> bytes:
    """A PNG with a row for each named thumbnail. Index 0 is at the top and left of each panel."""
    heights = [_size(extent_um, axis)[1] for axis in range(3)]
    row_height = _TITLE + max(heights) + 2 * _MARGIN
    picture = Image.new("RGB", (3 * _CELL, row_height * len(thumbnails) + 2 * _TITLE), "#23262b")
    draw = ImageDraw.Draw(picture)
    for row, (name, thumbnail) in enumerate(thumbnails.items()):
        for axis, section in enumerate(_middle_sections(thumbnail)):
            down, across = (other for other in range(3) if other != axis)
            title = f"{name}: {_AXES[down]} down, {_AXES[across]} across"
            left, top = axis * _CELL + _MARGIN, row * row_height
            _write(draw, (left, top + _TITLE * 0.7), title, anchor="lm")
            panel = Image.fromarray(section).resize(
                _size(extent_um, axis), Image.Resampling.BILINEAR
            )
            picture.paste(panel, (left, top + _TITLE + _MARGIN))
            sides = [side_labels(orientation, a) if orientation else "??" for a in (down, across)]
            _name_sides(draw, left, top + _TITLE + _MARGIN, panel.size, [*sides[0], *sides[1]])
    _draw_legend(draw, picture.height - _TITLE, max(extent_um))
    return _signed(picture)


def draw_contact_sheet(
    sections: Mapping[str, tuple[np.ndarray, np.ndarray]], orientation: str | None
) -> bytes:
    """A PNG of named sections, each as RGB and its tissue. What is not tissue is tinted blue."""
    columns, row_height = min(len(sections), 4), _TITLE + _CELL
    size = columns * _CELL, -(-len(sections) // columns) * row_height
    picture = Image.new("RGB", size, "#23262b")
    draw = ImageDraw.Draw(picture)
    for number, (name, (rgb, tissue)) in enumerate(sections.items()):
        left, top = number % columns * _CELL + _MARGIN, number // columns * row_height
        _write(draw, (left, top + _TITLE * 0.7), name[-48:], anchor="lm")
        tinted = np.where(tissue[..., None], rgb, rgb * np.array([0.7, 0.87, 0.97]))
        panel = ImageOps.contain(Image.fromarray(tinted.astype(np.uint8)), (_PANEL, _PANEL))
        picture.paste(panel, (left, top + _TITLE + _MARGIN))
        if orientation:
            sides = [*side_labels(orientation, 1), *side_labels(orientation, 2)]
            _name_sides(draw, left, top + _TITLE + _MARGIN, panel.size, sides)
    return _signed(picture)


def _signed(picture: Image.Image) -> bytes:
    signature = PngInfo()
    signature.add_text("Software", _SIGNATURE)
    png = io.BytesIO()
    picture.save(png, "PNG", pnginfo=signature)
    return png.getvalue()


def is_preview(path: Path) -> bool:
    """Whether `draw_preview` made this file, so that it may be replaced."""
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return picture.info.get("Software") == _SIGNATURE
    except OSError:
        return False


def _size(extent_um: Vector, axis: int) -> tuple[int, int]:
    height, width = (
        max(2, round(_PANEL * extent / max(extent_um))) for extent in np.delete(extent_um, axis)
    )
    return width, height


def _middle_sections(thumbnail: np.ndarray) -> list[np.ndarray]:
    sections = [thumbnail.take(n // 2, axis) for axis, n in enumerate(thumbnail.shape)]
    low, high = np.percentile(np.concatenate([s.ravel() for s in sections]), [0.5, 99.8])
    # The square root keeps dim tissue, which shows the anatomy, visible beside bright plaques.
    shares = (np.clip((section - low) / ((high - low) or 1), 0, 1) for section in sections)
    return [(255 * np.sqrt(share)).astype(np.uint8) for share in shares]


def _name_sides(
    draw: ImageDraw.ImageDraw, left: int, top: int, size: tuple[int, int], letters: list[str]
) -> None:
    (width, height), gap = size, _MARGIN / 2
    x, y = left + width / 2, top + height / 2
    places = (x, top - gap), (x, top + height + gap), (left - gap, y), (left + width + gap, y)
    for place, letter in zip(places, letters, strict=True):
        _write(draw, place, letter, anchor="mm", size=20, colour=_SIDE)


def _draw_legend(draw: ImageDraw.ImageDraw, y: int, longest_um: float) -> None:
    bar_um = 10 ** math.floor(math.log10(longest_um / 2))
    end = _MARGIN + _PANEL * bar_um / longest_um
    draw.line((_MARGIN, y, end, y), fill=_TEXT, width=3)
    _write(draw, (end + 8, y), f"{bar_um / 1000:g} mm", anchor="lm")
    legend = (
        "Anterior/Posterior, Superior/Inferior, Left/Right. Index 0 is at the top left. "
        "Exchanged L and R cannot be seen here."
    )
    _write(draw, (3 * _CELL - _MARGIN, y), legend, anchor="rm")


def _write(
    draw: ImageDraw.ImageDraw,
    place: tuple[float, float],
    text: str,
    anchor: str,
    size: int = 15,
    colour: str = _TEXT,
) -> None:
    draw.text(place, text, colour, ImageFont.load_default(size), anchor)
