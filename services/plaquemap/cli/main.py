"""The `plaquemap` command: parse, call the function of the same name, print its summary."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Sequence

import plaquemap
from plaquemap.cli.arguments import build_parser
from plaquemap.core.errors import InputError

USER_MISTAKE, INTERRUPTED = 2, 130
_RESUMING = "run", "stitch", "train"


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal can show µ.
    atexit.register(_skip_collection)
    arguments = vars(build_parser().parse_args(argv))
    function = arguments.pop("function")
    # The readers raise for whatever matters; these libraries' remarks would bury that message.
    for library in "tifffile", "czifile", "nibabel":
        logging.getLogger(library).setLevel(logging.CRITICAL)
    try:
        result = getattr(plaquemap, function)(**arguments)
    except InputError as error:
        print(f"plaquemap: {error}", file=sys.stderr)
        return USER_MISTAKE
    except KeyboardInterrupt:
        resume = " Give the same command again to go on." if function in _RESUMING else ""
        print(f"\nplaquemap: stopped.{resume}", file=sys.stderr)
        return INTERRUPTED
    if result is not None:
        print(result.summary())
    return 0


def _skip_collection() -> None:
    """Spares the exit a walk through all that was imported. PyTorch would list it as leaked."""
    if "torch" not in sys.modules:
        gc.freeze()
