"""JSON and XML, within limits that keep a small file from taking much time or memory.

Whatever is wrong is a ValueError, to which the caller adds the file and the cure.
"""

import io
import json
from collections import Counter
from typing import Any
from xml.etree.ElementTree import Element, ParseError

MAX_DEPTH = 150
"""The deepest atlas that is read takes two levels of JSON for each of its own."""
MAX_JSON_VALUES = 4_000_000
MAX_XML_TAGS = 2_000_000
_TOO_DEEP = f"it nests deeper than the limit of {MAX_DEPTH} levels"


def parse_json(text: str) -> Any:
    # Counted in the text, since a parsed value can take 30 times the room.
    if sum(map(text.count, ",[{")) > MAX_JSON_VALUES:
        raise ValueError(f"it has more values than the limit of {MAX_JSON_VALUES:,}")
    try:
        content = json.loads(text, object_pairs_hook=_once_each)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    level = [content]
    for _ in range(MAX_DEPTH + 1):
        holders = [node for node in level if isinstance(node, list | dict)]
        if not holders:
            return content
        level = [part for h in holders for part in (h.values() if isinstance(h, dict) else h)]
    raise ValueError(_TOO_DEEP)


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"the key {key!r:.60} is given twice")
    return content


def parse_xml(text: str) -> Element:
    """Entities are refused."""
    from defusedxml import ElementTree  # Not in the image of a service that reads only JSON.

    if text.count("<") > MAX_XML_TAGS:
        raise ValueError(f"it has more tags than the limit of {MAX_XML_TAGS:,}")
    events, depth = ElementTree.iterparse(io.StringIO(text.strip()), ("start", "end")), 0
    try:
        for event, _ in events:
            depth += 1 if event == "start" else -1
            if depth > MAX_DEPTH:
                raise ValueError(_TOO_DEEP)
    except ParseError as error:
        raise ValueError(str(error)) from None
    return events.root
