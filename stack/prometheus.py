"""Prometheus with the deployment's settings and alerts, watching one site."""

import json
import urllib.parse
from typing import Any

import yaml

from stack.process import HOST, Process, answers, fetch, free_port
from stack.programs import COMPONENTS, prometheus_programs
from stack.site import Site

MONITORING = COMPONENTS / "monitoring"


class Prometheus(Process):
    """Scrapes the site's servers, and the services that it has at this moment."""

    def __init__(self, site: Site, interval: str) -> None:
        folder, address = site.folder / "prometheus", f"{HOST}:{free_port()}"
        self.url = f"http://{address}"
        folder.mkdir(exist_ok=True)
        (folder / "scraping.yaml").write_text(yaml.safe_dump(_settings(site, interval)))
        command = [
            str(prometheus_programs() / "prometheus"),
            f"--config.file={folder / 'scraping.yaml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address={address}",
        ]
        super().__init__(command, folder / "prometheus.log")

    def ready(self) -> bool:
        return answers(f"{self.url}/-/ready")

    def ask(self, endpoint: str, **arguments: object) -> Any:
        """One call of the HTTP API."""
        url = f"{self.url}/api/v1/{endpoint}?{urllib.parse.urlencode(arguments)}"
        return json.loads(fetch(url))["data"]


def _settings(site: Site, interval: str) -> dict[str, Any]:
    targets = {
        "plaquemap": [service.address for service in site.services],
        "triton": [f"{HOST}:{site.triton.metrics_port}"] if site.triton else [],
        "rabbitmq": [f"{HOST}:{site.rabbitmq.metrics_port}"],
        "minio": [site.minio.address],
    }
    settings: dict[str, Any] = yaml.safe_load((MONITORING / "scraping.yaml").read_text())
    settings["global"] = dict.fromkeys(settings["global"], interval)
    settings["rule_files"] = [str(MONITORING / name) for name in settings["rule_files"]]
    for job in settings["scrape_configs"]:
        job.pop("dns_sd_configs", None)
        job["static_configs"] = [{"targets": targets[job["job_name"]]}]
    return settings
