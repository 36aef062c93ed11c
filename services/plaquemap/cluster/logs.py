"""A service's log: one JSON object a line, on stderr."""

import json
import logging
import re
from datetime import UTC, datetime

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_LOGIN_IN_URL = re.compile(r"(?<=://)[^\s/]+@")
# These log a traceback for every lost connection or odd header, which is then raised anyway.
_TALKATIVE = "pika", "urllib3", "tifffile", "czifile", "nibabel"


def log_as_json(service: str) -> None:
    """Whatever a call passes as `extra` becomes fields of its line."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(service))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("plaquemap").setLevel(logging.INFO)
    for library in _TALKATIVE:
        logging.getLogger(library).setLevel(logging.CRITICAL)


class JsonFormatter(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "logger": record.name,
            "message": record.getMessage(),
        }
        line |= {key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps({key: _plain(value) for key, value in line.items()})


def _plain(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    return _LOGIN_IN_URL.sub("***@", str(value))
