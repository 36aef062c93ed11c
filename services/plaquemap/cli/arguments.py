"""The commands and their flags. Each flag is a keyword of the command's Python function."""

import argparse
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from plaquemap.cli import comparing, labelling, simulation, viewing
from plaquemap.cli.flags import (
    FLAGS,
    INPUT,
    OF_AN_IMAGE,
    OR_BUCKET,
    OUT,
    add_command,
    add_flags,
    join_sizes,
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A flag that is left out is not passed, so defaults live only in the Python functions.
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **options)

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        return super().parse_args(join_sizes(sys.argv[1:] if args is None else args), namespace)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="plaquemap",
        description="From 3D brain microscopy to plaque tables per atlas region.",
        epilog="Axes are z, y, x and lengths are µm. Start with `plaquemap demo OUT`.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('plaquemap')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for add in _demo, _check, _run, _stitch, _register, _transform, _atlas, _submit:
        add(commands)
    labelling.add_commands(commands)
    comparing.add_commands(commands)
    viewing.add_commands(commands)
    simulation.add_commands(commands)
    _cluster(commands)
    _triton_models(commands)
    return parser


def _demo(commands: Any) -> None:
    purpose = "simulate a small brain, measure it and score the result"
    parser = add_command(commands, "demo", purpose, progress=sys.stderr.isatty())
    parser.add_argument("out", metavar="OUT", type=Path, help=OUT)
    add_flags(parser, "--workers")


def _check(commands: Any) -> None:
    purpose = "say what was understood, draw a preview, and estimate time and disk"
    parser = add_command(commands, "check", purpose)
    parser.add_argument("input", metavar="INPUT", help=INPUT + OR_BUCKET)
    parser.add_argument("--out", help="only to see whether its disk has room")
    parser.add_argument(
        "--preview", type=Path, metavar="PNG", help="default: plaquemap-preview.png"
    )
    add_flags(parser, *FLAGS)


def _run(commands: Any) -> None:
    purpose = "find every plaque and, with an atlas, give the burden per region"
    parser = add_command(commands, "run", purpose, progress=sys.stderr.isatty())
    parser.add_argument("input", metavar="INPUT", help=INPUT + OR_BUCKET)
    parser.add_argument("--out", required=True, help=f"{OUT}, or a run to go on with{OR_BUCKET}")
    add_flags(parser, *FLAGS)


def _stitch(commands: Any) -> None:
    purpose = "join a microscope's tiles into one full-resolution image"
    parser = add_command(commands, "stitch", purpose, progress=sys.stderr.isatty())
    tiles = "a folder of tiles, a TileConfiguration.txt, a TeraStitcher project, or a mosaic file"
    parser.add_argument("tiles", metavar="TILES", help=tiles + OR_BUCKET)
    parser.add_argument("--out", type=Path, required=True, help=OUT)
    add_flags(parser, "--voxel-size", "--overlap", "--destripe", "--sheet-angle", "--workers")
    parser.add_argument(
        "--no-flat-field",
        dest="flat_field",
        action="store_false",
        help="leave the shading alone",
    )


def _submit(commands: Any) -> None:
    purpose = "check a sample and upload it to a cluster's inbox"
    parser = add_command(commands, "submit", purpose, progress=sys.stderr.isatty())
    parser.add_argument("input", metavar="INPUT", type=Path, help=INPUT)
    parser.add_argument("--name", help="in the inbox and the results (default: that of INPUT)")
    parser.add_argument("--inbox", metavar="s3://BUCKET", help="default: PLAQUEMAP_INBOX")
    parser.add_argument(
        "--replace", action="store_true", help="delete other files submitted under that name"
    )
    add_flags(parser, *(flag for flag in FLAGS if flag != "--workers"))


def _register(commands: Any) -> None:
    parser = add_command(commands, "register", "align an image with an atlas or another image")
    parser.add_argument("image", metavar="IMAGE", type=Path, help=INPUT)
    parser.add_argument("--out", type=Path, required=True, help=OUT)
    target = parser.add_mutually_exclusive_group(required=True)
    add_flags(target, "--atlas")
    target.add_argument("--to", type=Path, metavar="IMAGE", help="an image to align with")
    add_flags(parser, *OF_AN_IMAGE, "--hemisphere")
    for flag in "--voxel-size", "--orientation":
        about: dict[str, Any] = {"help": "the same, for the --to image"}
        parser.add_argument(flag.replace("--", "--to-"), **FLAGS[flag] | about)


def _transform(commands: Any) -> None:
    parser = add_command(commands, "transform", "carry an image or points through a registration")
    parser.add_argument(
        "registration", metavar="REGISTRATION", type=Path, help="the --out of `register` or `run`"
    )
    parser.add_argument(
        "input", metavar="INPUT", type=Path, help="an image, or a CSV with z_um, y_um, x_um"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the file to write")
    parser.add_argument("--labels", action="store_true", help="keep values; do not interpolate")
    parser.add_argument("--inverse", action="store_true", help="from the target to the sample")
    add_flags(parser, *OF_AN_IMAGE)


def _cluster(commands: Any) -> None:
    sample = "its path in the inbox, as `plaquemap status` shows it"
    parser = add_command(commands, "status", "say where the cluster's samples stand")
    parser.add_argument("sample", metavar="SAMPLE", nargs="?", help=f"{sample} (default: all)")
    for name, purpose in {
        "retry": "start a sample in the cluster again, keeping finished work",
        "cancel": "stop the cluster's work on a sample",
    }.items():
        add_command(commands, name, purpose).add_argument("sample", metavar="SAMPLE", help=sample)
    parser = add_command(commands, "serve", "run one replica of one of the cluster's services")
    services = "ingest, preprocess, detect, postprocess, register, stats or coordinator"
    parser.add_argument("service", metavar="SERVICE", help=services)


def _triton_models(commands: Any) -> None:
    purpose = "write the model repository for the cluster's inference server"
    parser = add_command(commands, "triton-models", purpose, function="triton_models")
    parser.add_argument("models", metavar="MODEL", nargs="*", help=FLAGS["--model"]["help"])
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the repository")
    parser.add_argument(
        "--backend",
        metavar="onnxruntime|python",
        help="for NVIDIA's image (default), or for a CPU server with OpenVINO",
    )
    parser.add_argument(
        "--instances", type=int, metavar="N", help="requests that a model runs at once (default: 1)"
    )
    parser.add_argument(
        "--follow",
        action="store_true",
        help="keep running, and keep just MODEL and the running samples' models in DIR",
    )


def _atlas(commands: Any) -> None:
    group = add_command(commands, "atlas", "import an atlas")
    actions = group.add_subparsers(title="commands", metavar="COMMAND", required=True)
    purpose = "make an atlas folder from a template, its labels and their names"
    parser = add_command(actions, "import", purpose, function="import_atlas")
    for flag, meaning in {
        "--template": "the anatomical image (NIfTI or NRRD)",
        "--labels": "the region ids on the template's grid",
        "--names": "Waxholm .ilf, ITK-SNAP labels, or Allen structures as CSV or JSON",
    }.items():
        parser.add_argument(flag, type=Path, required=True, metavar="FILE", help=meaning)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help=OUT)
    add_flags(parser, "--voxel-size", "--orientation")
