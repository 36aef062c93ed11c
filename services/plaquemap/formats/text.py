"""Reading a text file that a person saved."""

from plaquemap.core.errors import InputError
from plaquemap.store.inputs import InputPath, size_of


def read_bytes(path: InputPath, max_bytes: int) -> bytes:
    try:
        if size_of(path) > max_bytes:
            raise InputError(
                f"{path} is larger than the limit of {max_bytes:,} bytes. Is it the right file?"
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_text(path: InputPath, max_bytes: int) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252."""
    from bs4 import UnicodeDammit  # Slow to import, and most runs read no text.

    content = read_bytes(path, max_bytes)
    if not content:
        return ""  # UnicodeDammit would log that it lost characters.
    # A fixed order, after the byte order mark: statistical detectors garble short UTF-8 files.
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as plain text in UTF-8.")
    return text
