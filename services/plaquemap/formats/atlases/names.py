"""Lists of an atlas's structures: Waxholm's .ilf, ITK-SNAP, and Allen's or BrainGlobe's tables."""

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any
from xml.etree.ElementTree import Element

from plaquemap.core.atlas import Structure
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import triple
from plaquemap.formats.atlases.tree import build_tree
from plaquemap.formats.delimited import parse_delimited
from plaquemap.formats.nested import parse_json, parse_xml
from plaquemap.formats.text import read_text
from plaquemap.store.inputs import (
    InputPath,
)

MAX_NAMES_BYTES = 16 * 2**20
MAX_STRUCTURES = 100_000
_ALIASES = {
    "identifier": "id",
    "structure_id": "id",
    "abbreviation": "acronym",
    "parent": "parent_id",
    "parent_identifier": "parent_id",
    "parent_structure_id": "parent_id",
    "root_identifier_path": "structure_id_path",
    "color_hex_triplet": "color",
    "rgb_triplet": "color",
}
_ITK_SNAP = re.compile(r'(\d+)\s+(\d+)\s+(\d+)\s+(\d+)\s+[\d.,]+\s+\d\s+\d\s+"(.*)"')
_ID_AND_NAME = re.compile(r'(\d+)\s++(?=.*[^\W\d])([^"]+)')

Record = Mapping[str, Any]


def read_structures(path: InputPath) -> tuple[Structure, ...]:
    """One tree, parents first."""
    try:
        records = list(itertools.islice(_records(path), MAX_STRUCTURES + 1))
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error!s:.200}. Fetch or export it again.") from error
    if len(records) > MAX_STRUCTURES:
        raise InputError(
            f"{path} lists more structures than the limit of {MAX_STRUCTURES:,}. "
            "Is it the atlas's list of names?"
        )
    return build_tree((_structure(path, record) for record in records), path)


def _records(path: InputPath) -> Iterator[Record]:
    text, suffix = read_text(path, MAX_NAMES_BYTES), path.suffix.lower()
    start = text.lstrip()[:1]
    if start == "<" or suffix in (".ilf", ".xml"):
        return _from_xml(parse_xml(text), None)
    if start in ("{", "[") or suffix == ".json":
        return _from_json(parse_json(text.strip()), None)
    numbered = enumerate(map(str.strip, text.splitlines()), 1)
    lines = ((number, line) for number, line in numbered if line and line[0] != "#")
    if suffix not in (".csv", ".tsv") and (first := next(lines, None)) and first[1][0].isdigit():
        return (_from_line(path, *line) for line in itertools.chain([first], lines))
    columns = parse_delimited(path, text, ["id", "name"], _ALIASES, MAX_STRUCTURES).columns
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _canonical(record: Record) -> dict[str, Any]:
    keys = (re.sub(r"\W+", "_", key.strip().lower()) for key in record)
    return {_ALIASES.get(key, key): value for key, value in zip(keys, record.values(), strict=True)}


def _from_xml(element: Element, parent: str | None) -> Iterator[Record]:
    if element.tag.rpartition("}")[2].lower() == "label":
        record = _canonical(element.attrib) | {"parent_id": parent}
        yield record
        parent = record.get("id")
    for child in element:
        yield from _from_xml(child, parent)


def _from_json(node: Any, parent: Any) -> Iterator[Record]:
    if isinstance(node, list):
        for item in node:
            yield from _from_json(item, parent)
    elif isinstance(node, dict) and "msg" in node:  # The envelope of Allen's web service.
        yield from _from_json(node["msg"], parent)
    elif isinstance(node, dict):
        record = _canonical(node)
        yield record if parent is None else record | {"parent_id": parent}
        yield from _from_json(record.get("children") or [], record.get("id"))
    else:
        raise ValueError(f"{node!r:.40} stands where a structure should")


def _from_line(path: InputPath, number: int, line: str) -> Record:
    if snap := _ITK_SNAP.fullmatch(line):
        return {"id": snap[1], "name": snap[5], "color": snap.group(2, 3, 4)}
    if plain := _ID_AND_NAME.fullmatch(line):
        return {"id": plain[1], "name": plain[2]}
    raise InputError(
        f"{path}, line {number}: {line!r:.80} is neither `id name` nor ITK-SNAP's "
        '`id R G B alpha visible mesh "name"`. Correct it, or start it with #.'
    )


def _structure(path: InputPath, record: Record) -> Structure:
    try:
        name = _tidy(record["name"])
        if not name:
            raise KeyError("name")
        acronym = _tidy(record.get("acronym")) or name
        return Structure(_whole(record["id"]), acronym, name, _parent(record), _rgb(record))
    except (KeyError, TypeError, ValueError) as error:
        problem = f"has no {error}" if isinstance(error, KeyError) else f"is wrong: {error}"
        entry = {key: record[key] for key in ("id", "name") if key in record}
        raise InputError(f"In {path}, the entry {entry!s:.120} {problem}. Correct it.") from error


def _tidy(text: Any) -> str:
    """Plain single spaces, so that a user can type the name to exclude the region."""
    return " ".join(str(text or "").split())


def _whole(value: Any) -> int:
    """Tables that went through pandas or a spreadsheet write 997 as 997.0."""
    if match := re.fullmatch(r"([+-]?\d{1,20})([.,]0{1,2})?", str(value).strip()):
        return int(match[1])
    raise ValueError(f"{value!r:.40} is not a whole number")


def _parent(record: Record) -> int | None:
    if "parent_id" not in record:
        ancestry = re.findall(r"(\d+)(?:\.0\b)?", str(record.get("structure_id_path") or ""))
        return int(ancestry[-2]) if len(ancestry) > 1 else None
    if str(record["parent_id"]).lower() in ("", "none", "null", "nan", "na", "n/a", "-1"):
        return None
    return _whole(record["parent_id"])


def _rgb(record: Record) -> tuple[int, int, int]:
    """Colours only decorate, and spreadsheets mangle some (19399, 1.88E+66): those turn grey."""
    colour = str(record.get("color", "")).strip()
    if hexadecimal := re.fullmatch(r"#?([0-9a-fA-F]{5,6})", colour):
        return triple(bytes.fromhex(hexadecimal[1].zfill(6)))
    parts = re.findall(r"\b\d{1,3}\b", colour)
    if len(parts) == 3 and "+" not in colour:
        return triple(min(255, int(part)) for part in parts)
    return Structure.rgb
