"""The flags that several commands share."""

import argparse
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

ZYX: dict[str, Any] = {"nargs": 3, "metavar": ("Z", "Y", "X")}
INPUT = "a TIFF stack, a folder of TIFF planes, OME-Zarr, NIfTI, slides, or a sample.yaml"
OUT = "a new or empty folder"
OR_BUCKET = "; may be s3://BUCKET/PATH"
OF_AN_IMAGE = "--voxel-size", "--orientation", "--channel"
_NUMBER = re.compile(r"(?i)[+-]?([\d.]+(e[+-]?\d+)?|nan|inf)")
WHICH_MARKER: dict[str, Any] = {"metavar": "NAME", "help": "needed if there are several"}


def _sizes(text: str) -> list[float]:
    with suppress(ValueError):
        if len(sizes := [float(word) for word in text.split()]) in (2, 3):
            return sizes
    raise argparse.ArgumentTypeError("expected 3 arguments (Z Y X), or 2 (Y X) for a slide")


def join_sizes(words: Sequence[str]) -> list[str]:
    """argparse cannot take two or three numbers without also taking a path that follows them."""
    joined: list[str] = []
    for word in words:
        open_ended = joined[-2:-1] in (["--voxel-size"], ["--to-voxel-size"])
        if open_ended and len(joined[-1].split()) < 3 and _NUMBER.fullmatch(word):
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    return joined


FLAGS: dict[str, dict[str, Any]] = {
    "--voxel-size": {
        "type": _sizes,
        "metavar": "[Z] Y X",
        "help": "in µm; needed unless the file states it",
    },
    "--orientation": {
        "metavar": "CODE",
        "help": "the sides of the brain at the first plane, top row and left column; "
        "asr is anterior, superior, right",
    },
    "--channel": {"type": int, "metavar": "N", "help": "from 0; needed if there are several"},
    "--planes": {"type": int, "metavar": "N", "help": "how many INPUT should have, as a check"},
    "--overlap": {
        "type": float,
        "metavar": "FRACTION",
        "help": "between neighbouring tiles, if only their names place them",
    },
    "--destripe": {"metavar": "x|y", "help": "remove stripes that run along this axis of a tile"},
    "--thick-sections": {
        "type": int,
        "metavar": "N",
        "help": "how many INPUT holds, to be joined into one brain",
    },
    "--sheet-angle": {
        "type": float,
        "metavar": "DEGREES",
        "help": "of VISoR's frames (default: as stored, or else 45)",
    },
    "--spacing": {"type": float, "metavar": "UM", "help": "from one slide of a series to the next"},
    "--thickness": {"type": float, "metavar": "UM", "help": "at which sections were cut"},
    "--lost": {"nargs": "+", "metavar": "N", "help": "the numbers of sections that were lost"},
    "--anchoring": {"type": Path, "metavar": "FILE", "help": "of slides, by QuickNII or DeepSlice"},
    "--normalise": {
        "metavar": "scale|additive|none",
        "help": "staining batches that have controls (default: scale)",
    },
    "--reference-batch": {"metavar": "NAME", "help": "to normalise to (default: the strongest)"},
    "--marker": {"metavar": "NAME", "help": "what to call the stain in tables (default: plaque)"},
    "--atlas": {"metavar": "NAME|DIR", "help": "a BrainGlobe atlas name, or an atlas folder"},
    "--reference": {"type": Path, "metavar": "PATH", "help": "autofluorescence to register with"},
    "--reference-channel": {
        "type": int,
        "metavar": "N",
        "help": "of the reference, or of INPUT if there is no --reference",
    },
    "--reference-voxel-size": {**ZYX, "type": float, "help": "in µm, if it differs from INPUT's"},
    "--reference-planes": {"type": int, "metavar": "N", "help": "how many it should have"},
    "--hemisphere": {
        "metavar": "left|right|both",
        "help": "what the sample holds (default: found by registration)",
    },
    "--exclude-regions": {
        "nargs": "+",
        "action": "extend",
        "metavar": "REGION",
        "help": "acronyms or names to leave out, with their subregions",
    },
    "--landmarks": {"metavar": "CSV", "help": "pairs of points that correct the registration"},
    "--annotation": {"metavar": "FILE", "help": "an edited registration/annotation.nii.gz"},
    "--exclude-mask": {"metavar": "FILE", "help": "not 0 where tissue is to be left out"},
    "--model": {"metavar": "NAME|PATH", "help": "the detector (default: the one that is shipped)"},
    "--precision": {
        "metavar": "fastest|fp32",
        "help": "of the network (default: the fastest that the processor has)",
    },
    "--tissue": {
        "metavar": "find|all",
        "help": "outline the tissue (default), or take the whole image as tissue",
    },
    "--workers": {
        "type": int,
        "metavar": "N",
        "help": "processes (default: as many as cores and memory allow)",
    },
    "--block-size": {
        **ZYX,
        "type": int,
        "help": "voxels per task; changes memory and speed, never the result",
    },
    "--full-resolution": {
        "action": "store_true",
        "help": "also keep the image at the input's voxel size, which can double the disk used",
    },
}


def add_command(commands: Any, name: str, purpose: str, **defaults: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.")
    parser.set_defaults(**{"function": name} | defaults)
    return parser


def add_flags(parser: Any, *flags: str) -> None:
    for flag in flags:
        parser.add_argument(flag, **FLAGS[flag])
