"""The commands that make and check a model of your own."""

import sys
from pathlib import Path
from typing import Any

from plaquemap.cli.flags import INPUT, OR_BUCKET, OUT, WHICH_MARKER, ZYX, add_command, add_flags


def add_commands(commands: Any) -> None:
    _pick(commands)
    _train(commands)
    _evaluate(commands)
    _explain(commands)


def _pick(commands: Any) -> None:
    purpose = "cut varied blocks to label, with the model's boxes to start from"
    parser = add_command(commands, "pick", purpose, progress=sys.stderr.isatty())
    parser.add_argument("input", metavar="INPUT", help=INPUT + OR_BUCKET)
    parser.add_argument("--out", type=Path, required=True, metavar="DATA", help=OUT)
    parser.add_argument("--count", type=int, metavar="N", help="blocks (default: 8)")
    parser.add_argument("--size", **ZYX, type=int, help="in voxels (default: 400 µm, up to 128)")
    parser.add_argument(
        "--editor", metavar="napari|fiji|qupath|csv", help="to write boxes for (default: napari)"
    )
    parser.add_argument("--seed", type=int, metavar="N", help="another gives other blocks")
    parser.add_argument("--marker", **WHICH_MARKER)
    add_flags(parser, "--model", "--voxel-size", "--channel")


def _train(commands: Any) -> None:
    purpose = "learn your own marker from a few labelled blocks or sections"
    parser = add_command(commands, "train", purpose, progress=sys.stderr.isatty())
    parser.add_argument("data", metavar="DATA", type=Path, help="a folder of images/ and labels")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="MODEL", help=f"{OUT}, or one to go on with"
    )
    methods = "default, the fast one; chen2023 for 3D blocks; ihcnet or forest for sections"
    parser.add_argument("--method", metavar="NAME", help=methods)
    parser.add_argument("--start-from", metavar="MODEL", help="a model for sections to fine-tune")
    add_flags(parser, "--voxel-size")
    parser.add_argument("--seed", type=int, metavar="N", help="of all random choices (default: 0)")
    parser.add_argument("--steps", type=int, metavar="N", help="default: what suits the method")


def _evaluate(commands: Any) -> None:
    parser = add_command(commands, "evaluate", "score found objects against true masks")
    found = "a mask, a probability map, the --out of `run`, a folder of those, or a stain model"
    parser.add_argument("prediction", metavar="PREDICTION", type=Path, help=found)
    true = "a mask or a label image, a folder of those, or labelled blocks with masks/"
    parser.add_argument("truth", metavar="TRUTH", type=Path, help=true)
    parser.add_argument("--json", action="store_true", help="print every figure, as JSON")
    parser.add_argument(
        "--probabilities", action="store_true", help="PREDICTION holds those, not ids"
    )
    curves = "write the ROC and precision-recall curves, as .png or .csv"
    parser.add_argument("--curves", type=Path, metavar="FILE", help=curves)
    parser.add_argument("--marker", **WHICH_MARKER)
    add_flags(parser, "--voxel-size")


def _explain(commands: Any) -> None:
    parser = add_command(commands, "explain", "show why a network marks a deposit on a section")
    parser.add_argument("image", metavar="IMAGE", type=Path, help="a slide or a colour picture")
    parser.add_argument("--out", type=Path, required=True, help=OUT)
    near = "in µm: explain the deposit nearest to this (default: the largest near the centre)"
    parser.add_argument("--at", nargs=2, type=float, metavar=("Y", "X"), help=near)
    parser.add_argument("--pixels", type=Path, metavar="MASK", help="or the pixels of this mask")
    add_flags(parser, "--model", "--voxel-size")
