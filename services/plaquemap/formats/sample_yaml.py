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


def read_sample_yaml(path: InputPath) -> dict[str, Any]:
    """The file's keys and values. Scalars stay text, for the settings model to convert.

    Nothing is constructed from tags, and YAML's own guesses (`010` is 8, `NO` is false) never
    reach a folder's or a region's name.
    """
    try:
        root = yaml.compose(read_text(path, MAX_YAML_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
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


class _Unpacker:
    """Counts values as it goes, since a few aliases can stand for billions."""

    def __init__(self, path: InputPath) -> None:
        self.path = path
        self.values = 0

    def unpack(self, node: yaml.Node, depth: int) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            limit = f"over {MAX_VALUES} values or {MAX_DEPTH} levels, aliases included"
            raise self._mistake(node, f"{limit}. Keep only the sample's settings in it")
        if not re.fullmatch(r"tag:yaml.org,2002:(str|seq|map|int|float|bool|null)", node.tag):
            raise self._mistake(node, f"the tag {node.tag!r:.80} is not allowed. Remove it")
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in _NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.unpack(item, depth + 1) for item in node.value]
        mapping = {}
        for key, value in node.value:
            name = str(self.unpack(key, depth + 1))
            if depth != 1:  # The keys one level down are the user's own marker names.
                name = re.sub(r"[- ]", "_", name.lower())
            if name in mapping:
                raise self._mistake(key, f"`{name:.80}` is given twice. Keep one")
            mapping[name] = self.unpack(value, depth + 1)
        return mapping

    def _mistake(self, node: yaml.Node, problem: str) -> InputError:
        return InputError(f"{self.path}, line {node.start_mark.line + 1}: {problem}.")
