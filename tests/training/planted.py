"""Blocks of simulated nuclei in anisotropic voxels, among bright threads that are not labelled."""

import numpy as np
import tifffile
from scipy import ndimage

from plaquemap.core.labelled import LabelledBlock, boxes_of

VOXEL_UM = (5.0, 1.5, 1.5)


def planted_block(seed, shape=(32, 64, 64), contrast=400.0, radii=(1.8, 4.0, 4.0), group=None):
    """The block and its true ids. Each object ends where it falls to half its peak."""
    rng = np.random.default_rng(seed)
    image, ids = rng.normal(1000, 20, shape), np.zeros(shape, np.uint32)
    places = np.moveaxis(np.indices(shape), 0, -1)
    pitch = np.ceil(4 * np.array(radii)).astype(int)
    sites = [pitch * (np.array(site) + 0.5) for site in np.ndindex(*(shape // pitch))]
    for number, site in enumerate(rng.permutation(sites)[: len(sites) // 3], 1):
        offsets = places - site - rng.uniform(-1, 1, 3)
        squared = ((offsets / (radii * rng.uniform(0.75, 1.15, 3))) ** 2).sum(-1)
        image += contrast * rng.uniform(0.7, 1.5) * 0.5 ** (squared**2)
        ids[squared < 1] = number
    threads = np.zeros(shape)
    threads[rng.integers(shape[0], size=3), pitch[1] * rng.integers(1, shape[1] // pitch[1], 3)] = 1
    image += 6 * contrast * ndimage.gaussian_filter(threads, (0.5, 1.5, 0))
    name = f"b{seed}"
    return LabelledBlock(name, group or name, image.astype("u2"), VOXEL_UM, boxes_of(ids)), ids


def write_data(folder, seeds, masks=False):
    """With `masks`, those are the labels. Otherwise masks/ holds files that cannot be read."""
    rows = ["patch,z0,y0,x0,z1,y1,x1"]
    for part in "images", "masks":
        (folder / part).mkdir(parents=True)
    for block, ids in map(planted_block, seeds):
        tifffile.imwrite(folder / "images" / f"{block.name}.tif", block.image)
        tifffile.imwrite(folder / "masks" / f"{block.name}.tif", ids)
        rows += [",".join([block.name, *map(str, box)]) for box in block.boxes]
    if not masks:
        (folder / "boxes.csv").write_text("\n".join(rows))
        for path in (folder / "masks").iterdir():
            path.write_text("not an image")
    return folder
