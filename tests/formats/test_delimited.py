"""A table as people save it reads like a clean one, or the doubtful cell is named."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plaquemap.core.errors import InputError
from plaquemap.formats.delimited import read_delimited

CLEAN = 'x_um,name\n1.5,"Ammon’s horn, Müller"\n-1234.25,NA\n'  # noqa: RUF001


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_delimited(path, ["x_um", "name"], {"label": "name"})

    return read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace("\n", "\r"), "cp1252"),
        (CLEAN.replace("x_um,name", " X (µm) , Label,,"), "utf-16"),
        ("Points, mouse 3\n\n" + CLEAN.replace("\n", "\n,\n\n"), "utf-8"),
        ("sep=;\nx_um;name\n1,5;Ammon’s horn, Müller\n−1234,25;NA", "utf-8"),  # noqa: RUF001
        ("name\tx_um\nAmmon’s horn, Müller\t15e-1\nNA\t-1234.25", "utf-8"),  # noqa: RUF001
    ],
)
def test_every_way_of_saving_gives_the_same_values(read, text, encoding):
    table = read(text, encoding)
    assert table.numbers("x_um").tolist() == [1.5, -1234.25]
    assert table.columns["name"] == ["Ammon\N{RIGHT SINGLE QUOTATION MARK}s horn, Müller", "NA"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x_um;name\n12;a\n1,234;b", "line 3: x_um '1,234' could be read in two ways"),
        ("x_um;name\n950;a\n1.200;b", "line 3: x_um '1.200' could be read in two ways"),
        ("x_um\tname\ty\n1.200\ta\t0,5", "two ways"),
        ('x_um,name,y\n"1,200",a,"0,5"', "two ways"),
        ("x_um;name\n1,5;a\n1.234;b", "line 2.*two ways"),
        ("x_um,name\n1,a\n\nnan,b", "line 4: x_um 'nan' is not a number"),
        ("x_um,name\n,a", "line 2.*not a number"),
        ("x_um,name\n1e999,a", "not a number"),
        ("x_um,name\n1,5,a", "line 2: more cells"),
        ('x_um,name\n1,"a\n2,b\n', "quotation mark"),
        ("x_um,name,Label\n1,a,b", "two columns for name"),
        ("x,y\n1,2", "no header row with the columns x_um, name"),
        ("", "no header row"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_place(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text).numbers("x_um")


@pytest.mark.parametrize("row", ["1,125;a;0,5", "1.125;a;0.5", "1.125\ta\t7", "1.125,a,7"])
def test_the_rest_of_a_table_settles_its_decimal_mark(read, row):
    header = row[5].join(["x_um", "name", "y"])
    assert read(f"{header}\n{row}").numbers("x_um").tolist() == [1.125]


def test_empty_columns_beside_a_single_one_are_no_part_of_it(tmp_path):
    (tmp_path / "a.csv").write_text("image;;\na.svs;;\n")
    assert read_delimited(tmp_path / "a.csv", ["image"]).columns == {"image": ["a.svs"]}


def test_ids_are_exact_or_refused(read):
    assert read("x_um,name\n614454277,a\n7.0,b").integers("x_um").tolist() == [614454277, 7]
    with pytest.raises(InputError, match="not a whole number"):
        read("x_um,name\n7.5,a").integers("x_um")


names = st.text('ab é,;"\t\nµ中', max_size=8).map(str.strip)
rows = st.lists(st.tuples(st.floats(allow_nan=False, allow_infinity=False), names), max_size=5)


@given(rows, st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_comes_back(read, rows, delimiter):
    rows = [(0.5, "a")] * (delimiter == ";") + rows  # Or else 1.125 could be 1125.
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("x_um", "name"), *rows])
    table = read(text.getvalue())
    assert list(zip(table.numbers("x_um"), table.columns["name"], strict=True)) == rows


@given(st.text("abµ°üö ", min_size=1), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
def test_odd_letters_survive_every_encoding(read, name, encoding):
    assert read(f"x_um,name\n1,{name}a", encoding).columns["name"] == [f"{name}a".strip()]
