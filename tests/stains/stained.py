"""Small pictures of simulated tau among blue nuclei."""

import numpy as np
from PIL import Image

from plaquemap.simulate.tau import Pathology, Staining, stain, texture

UM = 1.22
SIZE = ["--voxel-size", str(UM), str(UM)]


def tissue(rng, side=160):
    nuclei = texture(rng, (side, side), 6) > 1.6
    grain = 4 * texture(rng, (side, side), 2)[..., None]
    return (np.where(nuclei[..., None], (90, 90, 150), (215, 210, 222)) + grain).astype(np.uint8)


def scene(seed, side=160):
    """The picture and its true mask."""
    rng = np.random.default_rng(seed)
    staining = Staining((1.0, 2.0), 0.8)
    image, share = stain(tissue(rng, side), UM, rng, Pathology(2000, 600), staining)
    return image, share >= 0.5


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)
    return path


def write_folder(folder, seeds, contrast=1):
    for seed in seeds:
        image, mask = scene(seed)
        save(
            folder / "images" / f"case{seed}.png",
            (220 - contrast * (220.0 - image)).astype(np.uint8),
        )
        save(folder / "masks" / f"case{seed}.png", mask)
    return folder


def dice(found, true):
    return 2 * (found & true).sum() / (found.sum() + true.sum())
