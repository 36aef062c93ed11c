"""Reading a text file that a person saved."""

from pathlib import Path

from plaquemap.core.errors import InputError


def read_text(path: Path, max_bytes: int) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252."""
    from bs4 import UnicodeDammit  # Slow to import, and most runs read no text.

    try:
        if path.stat().st_size > max_bytes:
            raise InputError(
                f"{path} is larger than the limit of {max_bytes:,} bytes. Is it the right file?"
            )
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    # A fixed order, after the byte order mark: statistical detectors garble short UTF-8 files.
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as plain text in UTF-8.")
    return text
