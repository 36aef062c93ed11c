"""The commands that make and check a model of your own."""

import sys
from pathlib import Path
from typing import Any

from plaquemap.cli.flags import INPUT, OR_BUCKET, OUT, WHICH_MARKER, ZYX, add_command, add_flags


def add_commands(commands: Any) -> None:
    _pick(commands)
    _train(commands)
    _evaluate(commands)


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
    purpose = "learn your own marker from boxes on a few blocks"
    parser = add_command(commands, "train", purpose, progress=sys.stderr.isatty())
    parser.add_argument("data", metavar="DATA", type=Path, help="a folder of images/ and labels")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="MODEL", help=f"{OUT}, or one to go on with"
    )
    parser.add_argument("--method", metavar="default|chen2023", help="the fast one, or the paper's")
    add_flags(parser, "--voxel-size")
    parser.add_argument("--seed", type=int, metavar="N", help="of all random choices (default: 0)")
    parser.add_argument("--steps", type=int, metavar="N", help="default: what suits the method")


def _evaluate(commands: Any) -> None:
    parser = add_command(commands, "evaluate", "score found objects against true masks")
    found = "a mask, a label image, the --out of `run`, or a folder of those"
    parser.add_argument("prediction", metavar="PREDICTION", type=Path, help=found)
    true = "a mask or a label image, a folder of those, or labelled blocks with masks/"
    parser.add_argument("truth", metavar="TRUTH", type=Path, help=true)
    parser.add_argument("--json", action="store_true", help="print every figure, as JSON")
    parser.add_argument("--marker", **WHICH_MARKER)
    add_flags(parser, "--voxel-size")
