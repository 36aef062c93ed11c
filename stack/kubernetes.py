"""A Kubernetes API server with no nodes. It judges manifests, and runs no pods."""

import secrets
import subprocess
from pathlib import Path

from stack.process import HOST, Process, free_port
from stack.programs import programs


class ApiServer(Process):
    def __init__(self, folder: Path) -> None:
        binaries, port, token = programs("kubernetes"), free_port(), secrets.token_hex(16)
        etcd, etcd_url = _etcd(binaries, folder)
        (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        key = folder / "accounts.key"
        subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
        command = [
            str(binaries / "kube-apiserver"),
            f"--etcd-servers={etcd_url}",
            f"--bind-address={HOST}",
            f"--advertise-address={HOST}",
            f"--secure-port={port}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder / 'tokens.csv'}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://localhost",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
        ]
        super().__init__(command, folder / "kube-apiserver.log", companion=etcd)
        self._kubectl = [
            str(binaries / "kubectl"),
            "--kubeconfig=/dev/null",
            f"--cache-dir={folder / 'cache'}",
            f"--server=https://{HOST}:{port}",
            f"--certificate-authority={folder / 'apiserver.crt'}",
            f"--token={token}",
        ]

    def kubectl(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        command = [*self._kubectl, *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, text=True)

    def ready(self) -> bool:
        return self.kubectl("get", "--raw=/readyz").returncode == 0


def _etcd(binaries: Path, folder: Path) -> tuple[Process, str]:
    url = f"http://{HOST}:{free_port()}"
    command = [
        str(binaries / "etcd"),
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls={url}",
        f"--advertise-client-urls={url}",
        f"--listen-peer-urls=http://{HOST}:{free_port()}",
    ]
    return Process(command, folder / "etcd.log"), url
