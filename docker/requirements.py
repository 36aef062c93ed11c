"""Prints what one service's image installs: `python requirements.py SERVICE`.

The versions are those of pyproject.toml. The tests run each service with these packages only.
"""

import re
import sys
import tomllib
from pathlib import Path

_EVERY_SERVICE = "loky minio numpy pika prometheus-client pydantic tensorstore threadpoolctl"
_ATLASES = "beautifulsoup4 brainglobe-atlasapi defusedxml imagecodecs natsort nibabel tifffile"
_PACKAGES = {
    "coordinator": "",
    "ingest": f"{_ATLASES} numba pandas pyyaml scipy",
    "preprocess": "numba scipy",
    "detect": "numba openvino scipy tritonclient",
    "postprocess": "numba pandas scipy",
    "register": f"{_ATLASES} itk-elastix pillow scipy simpleitk",
    "stats": f"{_ATLASES} connected-components-3d edt jinja2 pandas pillow pyarrow scipy",
}


def requirements(service: str) -> list[str]:
    pyproject = Path(__file__).resolve().parents[1] / "pyproject.toml"
    project = tomllib.loads(pyproject.read_text())["project"]
    extras = project["optional-dependencies"]
    lines = [*project["dependencies"], *extras["s3"], *extras["cluster"]]
    by_name = {re.split(r"[^\w-]", line)[0]: line for line in lines}
    return [by_name[name] for name in f"{_EVERY_SERVICE} {_PACKAGES[service]}".split()]


if __name__ == "__main__":
    print("\n".join(requirements(sys.argv[1])))
