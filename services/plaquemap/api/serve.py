"""`plaquemap serve`: one replica of one of the cluster's services."""

from importlib.util import find_spec

from plaquemap.cluster.config import read_config
from plaquemap.cluster.messages import SERVICES
from plaquemap.core.errors import InputError
from plaquemap.store.endpoint import connect


def serve(service: str) -> None:
    """Work until SIGTERM or SIGINT, and then finish the running task. Call it on the main thread.

    `service` is a stage or "coordinator". The settings are the PLAQUEMAP_ and AWS_ variables.
    A server that is down is waited for.
    """
    if service not in (*SERVICES, "coordinator"):
        known = ", ".join(SERVICES)
        raise InputError(f"There is no service {service!r:.80}. Choose {known} or coordinator.")
    if not all(map(find_spec, ("pika", "prometheus_client", "minio"))):
        raise InputError("`serve` needs the cluster extra: pip install 'plaquemap[cluster]'")
    config = read_config()
    for field in "bus_url", "results", *["inbox"] * (service == "ingest"):
        config.need(field)
    connect()  # Checks the keys' variables, and sends nothing.
    from plaquemap.cluster.service import run_service

    run_service(service, config)
