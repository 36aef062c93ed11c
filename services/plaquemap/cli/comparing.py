"""The flags of `compare`."""

import sys
from typing import Any

from plaquemap.cli.flags import FLAGS, OR_BUCKET, OUT, WHICH_MARKER, add_command, add_flags
from plaquemap.statistics.methods import METHODS, SMOOTHINGS, STATISTICS

_TEST: dict[str, dict[str, Any]] = {
    "--control": {"metavar": "GROUP", "help": "default: the group named control, or the first"},
    "--covariates": {
        "nargs": "+",
        "action": "extend",
        "metavar": "COLUMN",
        "help": "to adjust for, such as sex, age and batch",
    },
    "--test": {"metavar": "COLUMN", "help": "instead of group; a column of numbers gives a slope"},
    "--method": {"metavar": "NAME", "help": f"{', '.join(METHODS)} (default: the first)"},
    "--smoothing": {"metavar": "|".join(SMOOTHINGS), "help": "instead of the method's own"},
    "--statistic": {"metavar": "|".join(STATISTICS), "help": "instead of the method's own"},
    "--kernel": {"type": float, "metavar": "UM", "help": "σ, instead of the bootstrap's choice"},
    "--fold-hemispheres": {"action": "store_true", "help": "pool left and right"},
    "--permutations": {"type": int, "metavar": "N", "help": "default: 5000"},
    "--seed": {"type": int, "metavar": "N", "help": "default: 0"},
}
_SPACE: dict[str, dict[str, Any]] = {
    "--template": {
        "metavar": "unbiased|vandenberghe2018|atlas|none",
        "help": "what samples with anatomy are registered to (default: unbiased)",
    },
    "--voxel-size": {
        **FLAGS["--voxel-size"],
        "help": "of the masks, in µm; needed unless they state it",
    },
    "--bin-size": {"type": float, "metavar": "UM", "help": "of the tested voxels (default: 90)"},
    "--marker": WHICH_MARKER,
}


def add_commands(commands: Any) -> None:
    purpose = "find where in the brain groups of animals differ"
    parser = add_command(commands, "compare", purpose, progress=sys.stderr.isatty())
    parser.add_argument("study", metavar="STUDY", help="CSV or .xlsx with sample, group and path")
    parser.add_argument("--out", required=True, help=OUT + OR_BUCKET)
    for title, flags in {"the test": _TEST, "the samples' space": _SPACE}.items():
        group = parser.add_argument_group(title)
        for flag, options in flags.items():
            group.add_argument(flag, **options)
    add_flags(group, "--atlas", "--orientation")
