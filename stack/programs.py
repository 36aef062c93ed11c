"""Installing the servers on first use, all of them into `.stack/` in the checkout."""

import importlib.metadata
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

CHECKOUT = Path(__file__).resolve().parents[1]
HOME = CHECKOUT / ".stack"
COMPONENTS = CHECKOUT / "k8s/components"
"""The servers take their settings from the deployment, so that tests also try those."""

_CONDA_FORGE = {
    "rabbitmq": ["rabbitmq-server=4.2.5"],
    "minio": ["minio-server=2025.01.20.14.49.07", "minio-client=2025.08.13.08.35.41"],
    "kubernetes": ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd"],
}
TRITON_PYTHON = "3.12"
"""The last with numpy 1. Triton's Python backend gives wrong values under numpy 2."""


def programs(group: str) -> Path:
    """The folder with the programs of rabbitmq, minio or kubernetes."""
    packages = _CONDA_FORGE[group]
    return _installed(group, packages, lambda prefix: _from_conda_forge(prefix, packages)) / "bin"


def prometheus_programs() -> Path:
    """Debian's or Ubuntu's build, unpacked without root. conda-forge's lacks promtool."""
    # Newer releases have promtool in a package of its own.
    packages = ["~n^prometheus$", "~n^promtool$"]

    def install(prefix: Path) -> None:
        (prefix / "lists/partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", f"-oDir::State::lists={prefix}/lists", f"-oDir::Cache={prefix}"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "download", *packages], cwd=prefix, check=True)
        for package in prefix.glob("*.deb"):
            subprocess.run(["dpkg", "--extract", package, prefix], check=True)
        shutil.rmtree(prefix / "lists")

    return _installed("prometheus", packages, install) / "usr/bin"


def triton_environment() -> Path:
    """Triton, with a Python of its own."""
    interpreter = [f"python={TRITON_PYTHON}", "pip"]
    # Results are identical only if the network runs in the same OpenVINO.
    openvino = importlib.metadata.version("openvino")
    packages = ["nvidia-pytriton==0.7.0", "numpy<2", f"openvino=={openvino}"]

    def install(prefix: Path) -> None:
        _from_conda_forge(prefix, interpreter)
        pip = [str(prefix / "bin/python"), "-I", "-m", "pip"]
        subprocess.run([*pip, "install", "--quiet", *packages], check=True)
        (site_packages(prefix) / "plaquemap.pth").write_text(f"{CHECKOUT / 'services'}\n")

    return _installed("triton", [*interpreter, *packages], install)


def site_packages(environment: Path) -> Path:
    return environment / f"lib/python{TRITON_PYTHON}/site-packages"


def _from_conda_forge(prefix: Path, packages: list[str]) -> None:
    if not shutil.which("micromamba"):
        raise SystemExit(
            f"Installing {prefix.name} needs micromamba on the PATH: "
            "see https://mamba.readthedocs.io"
        )
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(prefix)]
    subprocess.run([*create, "--override-channels", "-c", "conda-forge", *packages], check=True)


def _installed(name: str, packages: list[str], install: Callable[[Path], None]) -> Path:
    prefix, wanted = HOME / name, "\n".join(packages)
    stamp = prefix / "installed.txt"
    with FileLock(HOME / f"{name}.lock"):
        if not (stamp.is_file() and stamp.read_text() == wanted):
            print(f"Installing {name} into {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            install(prefix)
            stamp.write_text(wanted)
    return prefix
