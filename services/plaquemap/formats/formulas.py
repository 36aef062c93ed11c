"""Keeping a spreadsheet from running the text in a CSV file."""

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"^[+-][\d.,]+([eE][+-]?\d+)?$"


def defused(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """With an apostrophe before each formula. Signed numbers need none."""
    marked = pc.replace_substring_regex(cells, _FORMULA_START, r"'\1")
    return pc.if_else(pc.match_substring_regex(cells, _SIGNED_NUMBER), cells, marked)
