"""The sheets of an Excel workbook, as the CSV text that they would be saved as."""

import csv
import io
import itertools
import warnings
import zipfile

import openpyxl

from plaquemap.core.errors import InputError
from plaquemap.formats.images.reader import naming_damage
from plaquemap.store.inputs import InputPath, size_of

_MAX_BYTES = 2**25
_MAX_ROWS, _MAX_COLUMNS = 5000, 256


def read_sheets(path: InputPath) -> dict[str, str]:
    """The visible ones, by title. A formula gives the value that was saved with it."""
    too_large = InputError(f"{path} holds over {_MAX_BYTES:,} bytes. Save the one sheet alone.")
    with naming_damage(path), warnings.catch_warnings(action="ignore"):  # About lost styles.
        if size_of(path) > _MAX_BYTES:
            raise too_large
        content = io.BytesIO(path.read_bytes())
        if sum(entry.file_size for entry in zipfile.ZipFile(content).infolist()) > _MAX_BYTES:
            raise too_large
        sheets = {}
        for sheet in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # Other programs state them wrongly.
                rows = sheet.iter_rows(max_col=_MAX_COLUMNS, values_only=True)
                text = io.StringIO()
                csv.writer(text).writerows(itertools.islice(rows, _MAX_ROWS))
                sheets[sheet.title] = text.getvalue()
        return sheets
