"""Reading a sample.yaml, which is data and nothing more."""

import re
from typing import Any

import yaml

from plaquemap.core.errors import InputError
from plaquemap.formats.text import read_text
from plaquemap.store.inputs import (
    InputPath,
)

MAX_YAML_BYTES = 64 * 1024
MAX_VALUES = 2000
MAX_DEPTH = 4
_NULLS = {"", "~", "null", "Null", "NULL"}
_TOO_MUCH = f"over {MAX_VALUES} values or {MAX_DEPTH} levels, aliases included"
_SIZES = ("pixel_size", "pixel_um", "voxel_size")
_KEYED_BY_NAME = ("markers", "models", "check_masks")
# Text that is copied from a web page has them, and YAML would take them for part of a word.
_NO_BREAK_SPACES = re.compile(r"(?:^|(?<=[:,-]))[ \xa0]+", re.MULTILINE)


def read_sample_yaml(path: InputPath) -> dict[str, Any]:
    """The file's keys and values. Scalars stay text, for the settings model to convert.

    Nothing is constructed from tags, and YAML's own guesses (`010` is 8, `NO` is false) never
    reach a folder's or a region's name.
    """
    text = _NO_BREAK_SPACES.sub(lambda run: " " * len(run[0]), read_text(path, MAX_YAML_BYTES))
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except RecursionError:
        raise InputError(f"{path}: not valid YAML settings, with {_TOO_MUCH}.") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"{path}{f', line {mark.line + 1}' if mark else ''}: not valid YAML "
            f"({getattr(error, 'problem', error)}). Write `key: value`, indent with spaces, and "
            "put a path with special characters in single quotes."
        ) from None
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path} holds no settings. Write lines of `key: value`.")
    return _Unpacker(path).unpack(root, depth=0)


def _may_be_one_number(node: yaml.Node) -> bool:
    """`[1,22]` may have a decimal comma. `[2,2]` is a square pixel."""
    if not isinstance(node, yaml.SequenceNode) or len(node.value) != 2:
        return False
    y, x = node.value
    whole = all(isinstance(part.value, str) and part.value.isdigit() for part in (y, x))
    return whole and y.value != x.value and x.start_mark.index == y.end_mark.index + 1


class _Unpacker:
    """Counts values as it goes, since a few aliases can stand for billions."""

    def __init__(self, path: InputPath) -> None:
        self.path = path
        self.values = 0

    def unpack(self, node: yaml.Node, depth: int, own_names: bool = False) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            cure = "Keep only settings in it, and list many slides in a CSV file"
            raise self._mistake(node, f"{_TOO_MUCH}. {cure}")
        if not re.fullmatch(r"tag:yaml.org,2002:(str|seq|map|int|float|bool|null)", node.tag):
            raise self._mistake(node, f"the tag {node.tag!r:.80} is not allowed. Remove it")
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in _NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.unpack(item, depth + 1) for item in node.value]
        mapping = {}
        for key, value in node.value:
            name = str(self.unpack(key, depth + 1))
            if not own_names:
                name = re.sub(r"[- ]", "_", name.lower())
            if name in mapping:
                raise self._mistake(key, f"`{name:.80}` is given twice. Keep one")
            if name in _SIZES and _may_be_one_number(value):
                cure = "Write a decimal point, or a space after the comma"
                raise self._mistake(key, f"`{name}` could be one number or two. {cure}")
            mapping[name] = self.unpack(value, depth + 1, depth == 0 and name in _KEYED_BY_NAME)
        return mapping

    def _mistake(self, node: yaml.Node, problem: str) -> InputError:
        return InputError(f"{self.path}, line {node.start_mark.line + 1}: {problem}.")
