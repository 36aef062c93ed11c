import pytest

from plaquemap import import_atlas
from plaquemap.formats.atlases import load_atlas


def imported(folder, out, *files):
    import_atlas(*(folder / file for file in files), out)
    return load_atlas(str(out))


@pytest.fixture(scope="session")
def mouse(data, tmp_path_factory):
    files = "template_200.nii.gz", "annotation_200.nii.gz", "structure_tree.csv"
    return imported(data / "atlas_allen_mouse", tmp_path_factory.mktemp("allen"), *files)


@pytest.fixture(scope="session")
def rat(data, tmp_path_factory):
    files = "old_template_qa_200um.nii.gz", "old_labels_200um.nii.gz", "old_labels.txt"
    return imported(data / "atlas_waxholm_rat", tmp_path_factory.mktemp("waxholm"), *files)
