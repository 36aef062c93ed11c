from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plaquemap.core.errors import InputError
from plaquemap.core.places import BucketPath, lies_in, parse_place
from plaquemap.core.settings import Settings

PARTS = st.text(st.characters(codec="utf-8", exclude_characters="/"), min_size=1)
KEYS = st.lists(PARTS.filter(lambda part: part not in (".", "..")), max_size=3).map("/".join)


@given(KEYS)
def test_any_key_stays_text_through_json(key):
    settings = Settings(image=f"s3://raw/{key}", reference="s3")
    assert (settings.image, settings.reference) == (BucketPath("raw", key), Path("s3"))
    assert Settings.model_validate_json(settings.model_dump_json()) == settings


@pytest.mark.parametrize("given", ["s3://raw/a/b/", "S3://raw/a/c/.././b", Path("s3://raw/a/b")])
def test_spellings_of_one_place(given):
    assert parse_place(given) == BucketPath("raw", "a/b")


@pytest.mark.parametrize("given", ["s3://", "s3://My_Bucket/a", "s3://a..b"])
def test_a_wrong_bucket_is_not_taken_for_a_folder(given):
    with pytest.raises(InputError, match="names no bucket"):
        parse_place(given)


def test_a_place_lies_only_in_its_own_folders():
    outers = "s3://raw", "s3://raw/ab", "s3://raw/ab/c", "s3://raw/a", "s3://raw2", "/"
    inner = parse_place("s3://raw/ab/c")
    assert [lies_in(inner, parse_place(outer)) for outer in outers] == [1, 1, 1, 0, 0, 0]
    assert not lies_in(Path("raw/ab"), parse_place("s3://raw"))
