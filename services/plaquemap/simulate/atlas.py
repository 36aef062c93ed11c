"""A small imaginary brain atlas, with enough shape and texture to register to."""

import numpy as np
from scipy import ndimage

from plaquemap.core.atlas import Atlas, Structure
from plaquemap.core.geometry import Grid, Vector, triple
from plaquemap.core.orientation import split_at_midline

# Like some of Allen's, the hippocampus has an id that float32 cannot hold.
_HIPPOCAMPUS = 2**24 + 1
_STRUCTURES = (
    Structure(1, "root", "Whole brain", None, (255, 255, 255)),
    Structure(2, "grey", "Grey matter", 1, (191, 218, 227)),
    Structure(3, "CTX", "Cortex", 2, (112, 255, 113)),
    Structure(4, "CTXa", "Anterior cortex", 3, (31, 157, 90)),
    Structure(5, "CTXp", "Posterior cortex", 3, (8, 133, 140)),
    Structure(_HIPPOCAMPUS, "HIP", "Hippocampus", 2, (126, 208, 75)),
    Structure(6, "STR", "Striatum", 2, (152, 214, 249)),
    Structure(7, "TH", "Thalamus", 2, (255, 112, 128)),
    Structure(8, "OB", "Olfactory bulb", 2, (154, 210, 189)),
    Structure(9, "CB", "Cerebellum", 2, (240, 240, 128)),
    Structure(10, "BS", "Brain stem", 2, (255, 155, 136)),
    Structure(11, "fibres", "Fibre tracts", 1, (204, 204, 204)),
    Structure(12, "cc", "Corpus callosum", 11, (204, 204, 204)),
)
_BRIGHTNESS = {4: 1000, 5: 1100, 6: 1200, 7: 900, 8: 1150, 9: 1250, 10: 800, 12: 600}
_BRIGHTNESS[_HIPPOCAMPUS] = 1350


def simulate_atlas(extent_um: Vector, voxel_um: float, seed: int) -> Atlas:
    """A mirror-symmetric brain that nearly fills `extent_um` (front to back, height, width)."""
    shape = triple(round(extent / voxel_um) for extent in extent_um)
    annotation = _paint_regions(shape)
    brightness = np.zeros(shape, np.float32)
    for region, level in _BRIGHTNESS.items():
        brightness[annotation == region] = level
    noise = np.random.default_rng(seed).standard_normal(shape, np.float32)
    texture = ndimage.gaussian_filter(noise + noise[..., ::-1], 0.025 * max(shape))
    template = ndimage.gaussian_filter(brightness * (1 + 0.07 * texture / texture.std()), 0.5)
    return Atlas(
        name="simulated",
        grid=Grid(shape, (float(voxel_um),) * 3),
        template=template.round().astype(np.uint16),
        annotation=annotation,
        hemispheres=split_at_midline(shape, round(shape[2] / 2)),
        structures=_STRUCTURES,
    )


def _paint_regions(shape: tuple[int, int, int]) -> np.ndarray:
    back, down, across = np.ix_(*((np.arange(n) + 0.5) / n for n in shape))
    lateral = np.abs(across - 0.5)

    def radius(centre: Vector, radii: Vector) -> np.ndarray:
        axes = zip((back, down, lateral), centre, radii, strict=True)
        return np.sqrt(sum(((place - middle) / size) ** 2 for place, middle, size in axes))

    cerebrum = radius((0.45, 0.47, 0.14), (0.31, 0.39, 0.31))
    regions = np.zeros(shape, np.uint32)
    regions[radius((0.68, 0.72, 0), (0.28, 0.2, 0.2)) < 1] = 10
    regions[radius((0.8, 0.42, 0), (0.14, 0.25, 0.33)) < 1] = 9
    regions[radius((0.15, 0.56, 0.08), (0.11, 0.18, 0.1)) < 1] = 8
    regions[cerebrum < 1] = 5
    regions[(cerebrum < 1) & (back < 0.45)] = 4
    regions[(cerebrum < 0.7) & (down < 0.5)] = 12
    regions[cerebrum < 0.56] = 6
    regions[radius((0.52, 0.62, 0), (0.14, 0.18, 0.17)) < 1] = 7
    regions[radius((0.56, 0.43, 0.19), (0.08, 0.13, 0.13)) < 1] = _HIPPOCAMPUS
    return regions
