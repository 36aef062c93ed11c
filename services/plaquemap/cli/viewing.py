"""The commands that take a result to other programs."""

from pathlib import Path
from typing import Any

from plaquemap.cli.flags import OR_BUCKET, OUT, WHICH_MARKER, add_command

_RESULT = f"the --out of `run`{OR_BUCKET}"


def add_commands(commands: Any) -> None:
    purpose = "show the image, its objects and the atlas in a browser"
    parser = add_command(commands, "view", purpose, wait=True)
    parser.add_argument("out", metavar="OUT", help=_RESULT)
    parser.add_argument("--slide", metavar="NAME", help="of a series (default: the middle one)")
    parser.add_argument("--port", type=int, metavar="N", help="on 127.0.0.1 (default: a free one)")
    parser.add_argument(
        "--no-browser", dest="browser", action="store_false", help="only print the address"
    )
    parser = add_command(commands, "export", "write a result as brainmapper's tables and points")
    parser.add_argument("result", metavar="RESULT", help=_RESULT)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help=OUT)
    parser.add_argument("--marker", **WHICH_MARKER)
