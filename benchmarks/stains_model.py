"""Train the shipped model for sections, on the slides that benchmarks/stains.py does not score."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.stains_data import PIXEL_UM, Tile, plaque_free_mosaics, split_tiles
from plaquemap.core.labelled_section import LabelledSection
from plaquemap.formats.model_folder import write_model
from plaquemap.store.ownership import WORK, claim_folder
from plaquemap.training.checkpoints import Checkpoints
from plaquemap.training.stains.scenes import labelled_by_colour
from plaquemap.training.stains.shipped import train_shipped


def labelled(tiles: list[Tile]) -> list[LabelledSection]:
    """Plaque-free squares teach it to leave out pigment that colour alone would mark."""
    mosaics = plaque_free_mosaics(tiles, 2, np.random.default_rng(0))
    pairs = [(tile.image, labelled_by_colour(tile.image)) for tile in tiles]
    pairs += [(image, np.zeros(image.shape[:2], np.float32)) for _, image in mosaics]
    return [LabelledSection("", "", image, PIXEL_UM, share, share >= 0) for image, share in pairs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=4000)
    arguments = parser.parse_args()
    tiles, steps = split_tiles(arguments.data)[0], arguments.steps
    trained_on = (
        f"{steps} steps on simulated deposits, and on {len(tiles)} tiles of Wong, Keiser, Dugger "
        "and colleagues (keiserlab/amyloid-yolo-paper, MIT licence), model-labelled by colour"
    )
    with claim_folder(arguments.out, "train") as store:
        checkpoints = Checkpoints(store.under(f"{WORK}/{steps}"), 0, progress=True)
        write_model(store, *train_shipped(labelled(tiles), steps, checkpoints, trained_on))


if __name__ == "__main__":
    main()
