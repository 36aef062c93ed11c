"""The flags of `plaquemap simulate`."""

from pathlib import Path
from typing import Any

from plaquemap.cli.flags import OUT, add_command


def add_commands(commands: Any) -> None:
    purpose = "write a simulated study of two groups, to try `compare` on"
    parser = add_command(commands, "simulate", purpose, function="simulate_study")
    parser.add_argument("out", metavar="OUT", type=Path, help=OUT)
    parser.add_argument("--rate", type=float, help="mean plaques in a control (default: 40)")
    parser.add_argument("--animals", type=int, metavar="N", help="in each group (default: 10)")
    parser.add_argument("--seed", type=int, metavar="N", help="default: 0")
