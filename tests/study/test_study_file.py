"""The study file, as spreadsheets save it."""

import openpyxl
import pytest

from plaquemap import InputError
from plaquemap.formats.study import locate, read_study
from plaquemap.study.settings import parse_study_settings

CLEAN = (
    "sample,group,path,age,sex,batch\n1,wt,a.tif,3.5,f,1\n2,wt,sub/b.tif,,m,2\n3,é,c.tif,12,f,1\n"
)
USED = ["Age", "sex", "batch"]


def understood(path):
    return [(each.row, locate(path, each.path)) for each in read_study(path, USED)]


@pytest.fixture
def clean(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN, encoding="utf-8")
    return understood(tmp_path / "clean.csv")


def test_numbers_are_continuous_but_batches_are_levels(clean, tmp_path):
    assert [row.values["age"] for row, _ in clean] == [3.5, None, 12]
    assert [row.values["batch"] for row, _ in clean] == ["1", "2", "1"]
    assert clean[1][1] == tmp_path / "sub/b.tif"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_semicolons_and_decimal_commas(clean, tmp_path, encoding):
    text = (
        "My study;;;;;\r\nSample ID;Group;Path;Age;Sex;Batch\r\n1;wt;a.tif;3,5;f;1\r\n;;;;;\r\n"
        "2;WT ;sub\\b.tif;NA;m;2\r\n3;é;c.tif;12;F;1\r\n"
    )
    (tmp_path / "saved.csv").write_bytes(text.encode(encoding))
    assert understood(tmp_path / "saved.csv") == clean


def test_a_workbook_with_other_sheets(clean, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on each sample, its group and path"])
    sheet = book.create_sheet("Animals")
    for row in [["Title"], [], ["Sample", "Group", "Path", "Age", "Sex", "Batch"]]:
        sheet.append(row)
    sheet.append([1, "wt", "a.tif", 3.5, "f", 1])
    sheet.append([2, "wt", "sub/b.tif", None, "m", 2])
    sheet.append([3, "é", "c.tif", 12, "f", 1])
    book.save(tmp_path / "study.xlsx")
    assert understood(tmp_path / "study.xlsx") == clean
    book.copy_worksheet(sheet)
    book.save(tmp_path / "study.xlsx")
    with pytest.raises(InputError, match="a study on each of the sheets"):
        read_study(tmp_path / "study.xlsx")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,wt,d.tif,3,f,1", "line 5: sample '1' is a duplicate of line 2"),
        ("4,wt,./a.tif,3,f,1", "line 5: path './a.tif' is a duplicate of line 2"),
        ("4,,d.tif,3,f,1", "line 5: group '' is empty"),
        ("4,wt,d.tif,3 months,f,1", "line 5: age '3 months' is not a number"),
    ],
)
def test_a_mistake_is_named_by_its_line(tmp_path, line, message):
    (tmp_path / "study.csv").write_text(CLEAN + line, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        read_study(tmp_path / "study.csv", USED)


def test_a_choice_may_be_typed_in_capitals():
    settings = parse_study_settings({"method": "TFCE", "template": "None", "control": "WT"})
    assert (settings.options.method, settings.template) == ("tfce", "none")
    assert settings.options.control == "WT"
