import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plaquemap import InputError
from plaquemap.core.atlas import Structure
from plaquemap.formats.atlases.names import read_structures
from plaquemap.formats.atlases.tree import build_tree

BIG = 614454277
TREE = (
    Structure(997, "root", "Brain", None, (255, 255, 255)),
    Structure(8, "NA", "Grey, inner", 997, (1, 147, 153)),
    Structure(BIG, "Su3", "Cap", 8, (255, 0, 16)),
)
SAME_TREE = {
    "allen.csv": f"""id,name,acronym,parent_structure_id,color_hex_triplet
0,void,void,,
{BIG},Cap,Su3,8.0,FF0010
997,Brain,root,,FFFFFF
8,"Grey, inner",NA,997.0,19399
""",
    "excel.csv": f"""\ufeffRegions\r\n\r\nID;Name;Abbreviation;Parent ID;Color\r
997;Brain;root;;#ffffff\r\n;;;;\r\n8;Grey, inner;NA;997;#019399\r\n{BIG};Cap;Su3;8;#FF0010\r\n""",
    "waxholm.ilf": f"""<?xml version="1.0"?><milf><structure>
<label id="997" name="Brain" abbreviation="root" color="#ffffff">
<label id="8" name="Grey, inner" abbreviation="NA" color="#019399">
<label id="{BIG}" name="Cap" abbreviation="Su3" color="#ff0010"/></label></label>
</structure></milf>""",
    "allen.json": f"""{{"success": true, "msg": [
{{"id": 997, "name": "Brain", "acronym": "root", "color_hex_triplet": "FFFFFF", "children": [
{{"id": 8, "name": "Grey, inner", "acronym": "NA", "color_hex_triplet": "019399", "children": [
{{"id": {BIG}, "name": "Cap", "acronym": "Su3", "color_hex_triplet": "FF0010"}}]}}]}}]}}""",
    "brainglobe.json": json.dumps(
        [
            {"id": s.id, "name": s.name, "acronym": s.acronym, "rgb_triplet": s.rgb}
            | {"structure_id_path": [997, 8, BIG][: depth + 1]}
            for depth, s in enumerate(TREE)
        ]
    ),
}


def read(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return read_structures(folder / name)


@pytest.mark.parametrize("name", SAME_TREE)
def test_every_format_gives_the_same_hierarchy(tmp_path, name):
    assert read(tmp_path, name, SAME_TREE[name]) == TREE


def test_a_flat_list_gets_a_root(tmp_path):
    text = '# ITK-SNAP\n 0 0 0 0 0 0 0 "Clear Label"\n 1 255 52 39 1 1 0 "a, b"\n3 0 0 9 1 1 0 "c"'
    assert read(tmp_path, "labels.label", text) == (
        Structure(10000, "root", "root", None, (255, 255, 255)),
        Structure(1, "a, b", "a, b", 10000, (255, 52, 39)),
        Structure(3, "c", "c", 10000, (0, 0, 9)),
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "id,name\n1,a\n1,b", "more than once"),
        ("a.csv", "id,name,parent\n1,a,\n2,b,7", "parent 7"),
        ("a.csv", "id,name,parent\n1,a,\n2,b,3\n3,c,2", "loop"),
        ("a.csv", "id,name\n6.14454E+08,a", "not a whole number"),
        ("a.csv", "id,name\n4294967296,a", "outside 1 to"),
        ("a.csv", "id,name\n", "no structures"),
        ("a.txt", '1 0 0 0 1 1 0 "a"\n2 0 0 "b', "line 2"),
        ("a.json", '[{"id": 1}]', "has no 'name'"),
        ("a.json", "[1, 2]", "damaged"),
        ("a.ilf", "<milf><structure>", "damaged"),
        ("a.ilf", '<!DOCTYPE m [<!ENTITY e "x">]><milf>&e;</milf>', "damaged"),
    ],
)
def test_a_broken_list_is_explained(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, text)


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=40), st.randoms())
def test_any_forest_becomes_one_tree_with_parents_first(choices, random):
    listed = [Structure(i, "a", "a", choice % i or None) for i, choice in enumerate(choices, 1)]
    random.shuffle(listed)
    tree = build_tree(listed, "names")
    place = {structure.id: index for index, structure in enumerate(tree)}
    assert tree[0].parent_id is None
    assert all(place[structure.parent_id] < place[structure.id] for structure in tree[1:])
    assert {structure for structure in listed if structure.parent_id} <= set(tree)


def test_a_path_of_ids_may_have_been_through_floats(tmp_path):
    rows = '{"id": 997.0, "name": "a"}, {"id": 8.0, "name": "b", "structure_id_path": [997.0, 8.0]}'
    (tmp_path / "a.json").write_text(f"[{rows}]")
    assert [s.parent_id for s in read_structures(tmp_path / "a.json")] == [None, 997]
