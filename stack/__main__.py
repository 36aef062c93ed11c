"""`make stack`: the whole chain as plain processes on 127.0.0.1, until Ctrl-C."""

import argparse
import shlex
import shutil
import signal
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from stack.process import Process
from stack.programs import programs
from stack.prometheus import Prometheus
from stack.rabbitmq import RabbitMQ
from stack.site import Site

_WELCOME = """
The stack is up. In another shell:

    . {variables}
    plaquemap submit INPUT --voxel-size Z Y X
    plaquemap status
    mc mirror store/results/NAME ./NAME

Prometheus: {prometheus}
Logs and buckets: {folder}
Ctrl-C stops everything. The next start goes on with the same buckets.
"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m stack", description=__doc__)
    parser.add_argument("folder", type=Path, help="where the buckets and logs are kept")
    folder = parser.parse_args().folder.resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    try:
        with FileLock(folder / "lock", timeout=0), suppress(KeyboardInterrupt):
            _run(folder)
    except Timeout:
        raise SystemExit(f"A stack is already running in {folder}.") from None


def _run(folder: Path) -> None:
    print("Starting the servers and services", flush=True)
    # Its data holds the last start's password, and nothing that the buckets do not.
    shutil.rmtree(folder / "rabbitmq/data", ignore_errors=True)
    with ExitStack() as started:
        rabbitmq = started.enter_context(RabbitMQ(folder / "rabbitmq"))
        site = started.enter_context(Site(folder, rabbitmq, triton=True))
        processes: list[Process] = [rabbitmq, *site.servers, site.follow_models()]
        processes += site.serve_all().values()
        prometheus = started.enter_context(Prometheus(site, interval="5s"))
        variables = _write_variables(site)
        welcome = _WELCOME.format(variables=variables, prometheus=prometheus.url, folder=folder)
        print(welcome, flush=True)
        _keep_running([*processes, prometheus])


def _write_variables(site: Site) -> str:
    login = "{AWS_ACCESS_KEY_ID}:{AWS_SECRET_ACCESS_KEY}".format_map(site.variables)
    variables = site.variables | {"MC_HOST_store": f"http://{login}@{site.minio.address}"}
    lines = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    path = shlex.quote(f"{Path(sys.executable).parent}:{programs('minio')}")
    file = site.folder / "env"
    file.touch(mode=0o600)
    file.write_text("\n".join([*lines, f'export PATH={path}:"$PATH"', ""]))
    return shlex.quote(str(file))


def _keep_running(processes: list[Process]) -> None:
    while True:
        time.sleep(1)
        for process in processes:
            if not process.running:
                print(f"{process.log.stem} ended, and starts again: see {process.log}", flush=True)
                process.start(wait=False)


if __name__ == "__main__":
    main()
