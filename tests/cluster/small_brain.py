"""A simulated sample that gives every service something to do."""

import tifffile
import yaml

from plaquemap.core.atlas import LEFT, RIGHT
from plaquemap.formats.atlases import write_atlas
from plaquemap.simulate.atlas import simulate_atlas
from plaquemap.simulate.brain import simulate_brain

NAME = "mouse"


def write_inbox(folder, **settings):
    """Lays out a sample and its atlas as they lie in the inbox."""
    atlas = simulate_atlas((1300, 800, 1050), 20, seed=1)
    (thalamus,) = (structure.id for structure in atlas.structures if structure.acronym == "TH")
    brain = simulate_brain(atlas, {(thalamus, LEFT): 1500.0, (thalamus, RIGHT): 1500.0}, seed=1)
    write_atlas(atlas, folder / "atlases/small")
    (folder / NAME).mkdir()
    tifffile.imwrite(folder / NAME / "brain.tif", brain.image, compression="zstd")
    settings |= {"image": "brain.tif", "voxel_size": [4, 4, 4], "orientation": "asr"}
    (folder / NAME / "sample.yaml").write_text(yaml.safe_dump(settings | {"atlas": "small"}))
