"""ihc_amyloid as the benchmarks use it: its split by slide, and its plaque-free squares."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd

PIXEL_UM = 0.5
CORNERS = ["y0", "x0", "y1", "x1"]
_PLAQUE_FREE = Path(__file__).with_name("stains_plaque_free.csv")


@dataclass(frozen=True)
class Tile:
    path: Path
    slide: str
    stain: str
    boxes: np.ndarray
    """The experts', as CORNERS."""
    plaque_free: np.ndarray
    """Model-labelled squares, fixed before any training."""

    @cached_property
    def image(self) -> np.ndarray:
        return imagecodecs.imread(self.path)


def split_tiles(data: Path) -> tuple[list[Tile], list[Tile]]:
    """For training, and held out: every second slide, by name, of each stain."""
    folder = data / "ihc_amyloid"
    tables = pd.read_csv(folder / "boxes.csv"), pd.read_csv(_PLAQUE_FREE)
    tiles = [
        Tile(
            folder / "images" / row.image,
            row.slide,
            _stain_of(row.slide),
            *(table.loc[table.image == row.image, CORNERS].to_numpy() for table in tables),
        )
        for row in pd.read_csv(folder / "tiles.csv").itertuples()
    ]
    held_out = {
        slide
        for stain in {tile.stain for tile in tiles}
        for slide in sorted({tile.slide for tile in tiles if tile.stain == stain})[1::2]
    }
    return [t for t in tiles if t.slide not in held_out], [t for t in tiles if t.slide in held_out]


def plaque_free_mosaics(
    tiles: list[Tile], count: int, rng: np.random.Generator
) -> Iterator[tuple[str, np.ndarray]]:
    """For each slide, `count` pictures of 6 × 6 of its plaque-free squares, drawn at random."""
    for slide in sorted({tile.slide for tile in tiles if len(tile.plaque_free)}):
        squares = [
            tile.image[y0:y1, x0:x1]
            for tile in tiles
            for y0, x0, y1, x1 in tile.plaque_free
            if tile.slide == slide
        ]
        for drawn in rng.integers(len(squares), size=(count, 6, 6)):
            rows = [np.hstack([np.rot90(squares[n], rng.integers(4)) for n in r]) for r in drawn]
            yield slide, np.vstack(rows)


def _stain_of(slide: str) -> str:
    return "red" if "UTSW" in slide else "brown" if slide.startswith("NA") else "red-brown"
