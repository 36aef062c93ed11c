import pytest
from hypothesis import given
from hypothesis import strategies as st

from plaquemap.core.errors import InputError
from plaquemap.formats.manifest import Listed, format_manifest, read_manifest

NAMES = st.text("az1é ,;\t\"'=\\%#", max_size=6).map("planes/{}.tif".format)
ROWS = st.builds(Listed, st.none() | st.integers(0, 2**50), st.sampled_from(["", "1799073420642"]))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("manifest") / "manifest.csv"

    def read(content):
        path.write_bytes(content)
        return read_manifest(path)

    return read


@given(files=st.dictionaries(NAMES, ROWS, min_size=1))
def test_what_is_written_is_read(read, files):
    assert read(format_manifest(files)) == files


@pytest.mark.parametrize(
    "content",
    [
        b"path,bytes\n./planes/z1.tif,70\n\nplanes/z1.tif,70\n",
        "Mouse 7\r\nSize;File name\r\n70;.\\planes\\z1.tif\r\n".encode("utf-16"),
    ],
)
def test_forms_that_people_save(read, content):
    assert read(content) == {"planes/z1.tif": Listed(70)}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "lists no files"),
        ("../b/z1.tif,", "line 2.*not inside the sample"),
        ("/data/z1.tif,", "not inside the sample"),
        ("D:\\z1.tif,", "not inside the sample"),
        ("z1.tif,7.0E+07", "not a count of bytes"),
        ("z1.tif,1\nz1.tif,2", "line 3.*listed twice"),
    ],
)
def test_mistakes_name_the_line(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(f"path,bytes\n{rows}".encode())
