import sys

import zarr


def read_level(out, path="0"):
    return zarr.open_array(out / "image.ome.zarr" / path, mode="r")[:]


def read_labels(out, name="objects"):
    return read_level(out, f"labels/{name}/0")


def same_result(out, other):
    tables = all(
        (out / name).read_bytes() == (other / name).read_bytes()
        for name in ("objects.csv", "summary.csv", "depth.csv")
    )
    return tables and (read_labels(out) == read_labels(other)).all()


def written_at(folder):
    """When each file was last written."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.stat().st_mtime_ns for path in files}


def rewritten(folder, before):
    """The top-level outputs that differ from an earlier `written_at`."""
    changed = {name for name, _ in written_at(folder).items() ^ before.items()}
    parts = ("labels" if "/labels/objects" in n else n.partition("/")[0] for n in changed)
    return set(parts) - {".plaquemap", "run.json"}


def run_command(image, out, *flags):
    voxel_size = ["--voxel-size", "4", "4", "4"]
    return [sys.executable, "-m", "plaquemap", "run", image, "--out", out, *voxel_size, *flags]
