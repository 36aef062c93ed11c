"""Triton on the CPU, with the Python backend, on loopback ports."""

import secrets
from pathlib import Path

import plaquemap
from stack.process import HOST, Process, answers, free_port
from stack.programs import TRITON_PYTHON, site_packages, triton_environment


class Triton(Process):
    """Serves the default model, and those that are written to `repository` later."""

    def __init__(self, folder: Path) -> None:
        self.repository = folder / "models"
        plaquemap.triton_models(out=self.repository, backend="python")
        ports = {name: free_port() for name in ("http", "grpc", "metrics")}
        self.address, self.metrics_port = f"{HOST}:{ports['grpc']}", ports["metrics"]
        self._http_port, self._memory_prefix = ports["http"], f"plaquemap_{secrets.token_hex(6)}_"
        prefix = triton_environment()
        server = site_packages(prefix) / "pytriton/tritonserver"
        command = [
            str(server / "bin/tritonserver"),
            f"--model-repository={self.repository}",
            f"--backend-directory={_backends(server, folder / 'backends')}",
            f"--backend-config=python,shm-region-prefix-name={self._memory_prefix}",
            "--model-control-mode=poll",
            "--repository-poll-secs=1",
            "--exit-on-error=false",
            "--strict-readiness=false",
            "--exit-timeout-secs=5",
            "--allow-gpu-metrics=false",
            *(f"--{name}-address={HOST}" for name in ports),
            *(f"--{name}-port={port}" for name, port in ports.items()),
        ]
        # Unlike a virtual environment, this one does not shut out the user's own packages.
        environment = {"LD_LIBRARY_PATH": str(prefix / "lib"), "PYTHONNOUSERSITE": "1"}
        super().__init__(command, folder / "triton.log", environment)
        # The backend finds its packages through the first python on the PATH.
        self.environment["PATH"] = f"{prefix / 'bin'}:{self.environment['PATH']}"

    def ready(self) -> bool:
        return answers(f"http://{HOST}:{self._http_port}/v2/health/ready")

    def kill(self) -> None:
        super().kill()
        for region in Path("/dev/shm").glob(f"{self._memory_prefix}*"):
            region.unlink(missing_ok=True)


def _backends(server: Path, folder: Path) -> Path:
    """The wheel has a stub for each version of Python, and Triton wants one beside the backend."""
    stubs = server / "python_backend_stubs" / TRITON_PYTHON
    (folder / "python").mkdir(parents=True, exist_ok=True)
    for file in *(server / "backends/python").iterdir(), stubs / "triton_python_backend_stub":
        link = folder / "python" / file.name
        link.unlink(missing_ok=True)
        link.symlink_to(file)
    return folder
