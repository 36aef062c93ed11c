"""Prints what one service's image installs: `python requirements.py SERVICE`.

The versions are those of pyproject.toml. The tests run each service with these packages only.
"""

import re
import sys
import tomllib
from pathlib import Path

# loky cannot kill a task without psutil.
_EVERY_SERVICE = "filelock loky minio numpy pika prometheus-client psutil pydantic threadpoolctl"
_READERS = "beautifulsoup4 defusedxml imagecodecs natsort nibabel scipy tensorstore tifffile"
_VENDOR_READERS = "czifile h5py hdf5plugin nd2"
_PACKAGES = {
    "coordinator": "",
    "ingest": f"{_READERS} {_VENDOR_READERS} numba opencv-python-headless openpyxl pandas "
    "pillow pyarrow pyyaml",
    "preprocess": f"{_READERS} numba opencv-python-headless pillow",
    "detect": f"{_READERS} numba opencv-python-headless openvino pillow tritonclient",
    "postprocess": "numba opencv-python-headless scipy tensorstore",
    "register": f"{_READERS} connected-components-3d edt opencv-python-headless "
    "pandas pillow pyarrow simpleitk",
    "stats": f"{_READERS} connected-components-3d edt jinja2 matplotlib numba openpyxl pandas "
    "opencv-python-headless pillow pyarrow pyyaml tqdm",
}


def requirements(service: str) -> list[str]:
    pyproject = Path(__file__).resolve().parents[1] / "pyproject.toml"
    project = tomllib.loads(pyproject.read_text())["project"]
    extras = project["optional-dependencies"]
    optional = [line for name in ("s3", "cluster", "imaris", "czi", "nd2") for line in extras[name]]
    lines = [*project["dependencies"], *optional]
    by_name = {re.split(r"[^\w-]", line)[0]: line for line in lines}
    return [by_name[name] for name in f"{_EVERY_SERVICE} {_PACKAGES[service]}".split()]


if __name__ == "__main__":
    print("\n".join(requirements(sys.argv[1])))
