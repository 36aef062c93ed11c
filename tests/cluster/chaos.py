"""Faults at random while samples run, and a check that none of them shows in a result.

python -m tests.cluster.chaos [--faults 200] [--seed 0]
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from plaquemap.cluster import topology
from plaquemap.cluster.messages import SERVICES, Work
from stack.process import wait_until
from stack.rabbitmq import RabbitMQ
from stack.site import Site
from tests.cluster import samples

# With no retries, an outage that was taken for a task's own error would fail its sample.
VARIABLES = {
    "PLAQUEMAP_RETRIES": "0",
    "PLAQUEMAP_RETRY_SECONDS": "0.5",
    "PLAQUEMAP_WINDOW": "4",
    "PLAQUEMAP_LISTING_SECONDS": "5",
}
SERVERS = "rabbitmq", "minio", "triton"
KILLS = [("kill", name) for name in (*SERVICES, "coordinator")]
FAULTS = [
    *KILLS,
    *(("crash", name) for name in SERVICES),
    *(("restart", name) for name in ("coordinator", "ingest", "detect", *SERVERS)),
    *(("kill", name) for name in SERVERS),
    ("poison", ""),
]
_ROUTES = *SERVICES, topology.COORDINATOR, topology.EVENTS
_WITH_A_REPLICA = "coordinator", "ingest", "detect"


class Chaos:
    """Keeps samples going through a site, in which every message is delivered twice."""

    def __init__(self, site, specimens, seed):
        self.site, self._chance = site, random.Random(seed)
        self._specimens, self.dropped, self._unchecked = specimens, {}, set()
        self._poison = set()
        for name in _WITH_A_REPLICA:
            site.serve(name, wait=False)
        site.follow_models()
        site.serve_all()
        self._double_every_message()

    def strike(self, kind, target):
        self._keep_busy()
        if kind == "poison":
            return self._send_poison()
        if target in SERVERS:
            self._wait_for_work(self._replicas("detect") if target == "triton" else self._workers())
            process = getattr(self.site, target)
        elif target == "coordinator":
            self._wait_for_work(self._workers())
            process = max(self._replicas(target), key=_took_over_at).start()
        else:
            process = self._wait_for_work(self._replicas(target))
        if kind == "crash":
            return _kill_task(process)
        if kind == "kill":
            process.kill()
        else:
            assert process.stop() == 0 or target in SERVERS
        time.sleep(self._chance.uniform(0, 3) if target in SERVERS else 0)
        return process.start(wait=target in SERVERS)

    def check(self):
        """Let every sample finish, and the late copies arrive, and then look at all again."""
        for name in self.dropped:
            samples.wait_for(name, "done")
        wait_until(self._is_quiet, "the queues to empty")
        for name, specimen in self.dropped.items():
            samples.assert_same(self.site, name, specimen)
        assert all(b"../nowhere" in body for body in self._dead_letters() - self._poison)
        assert all(service.running for service in self.site.services)

    def outcomes(self):
        lines = (samples.logged(each, message="Task ended") for each in self.site.services)
        return Counter(line["outcome"] for line in itertools.chain(*lines))

    def _keep_busy(self):
        for name in sorted(self._unchecked):
            found = samples.status(name)
            assert not found or found.state != "failed", found.summary()
            if found and found.state == "done":
                samples.assert_same(self.site, name, self.dropped[name])
                self._unchecked.remove(name)
        while len(self._unchecked) < 2:
            name = f"sample {len(self.dropped)}"
            self.dropped[name] = next(self._specimens)
            self.dropped[name].drop(self.site, name)
            self._unchecked.add(name)

    def _replicas(self, name):
        return [service for service in self.site.services if service.name == name]

    def _workers(self):
        return [service for service in self.site.services if service.name != "coordinator"]

    def _wait_for_work(self, services):
        """One of them that is in the middle of a task or, after a few seconds, any."""
        for _ in range(30):
            if busy := list(filter(_is_busy, services)):
                time.sleep(self._chance.uniform(0, 0.1))
                return busy[0]
            time.sleep(0.1)
        return services[0].start()

    def _double_every_message(self):
        """A second queue takes each message too, and at once passes it on to the first."""
        with samples.channel(self.site) as channel:
            for route in _ROUTES:
                name = topology.queue_name(route)
                onward = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": name}
                arguments = onward | {"x-message-ttl": 0}
                channel.queue_declare(f"echo.{route}", durable=True, arguments=arguments)
                exchange = name if route == topology.EVENTS else topology.WORK
                channel.queue_bind(f"echo.{route}", exchange, route)

    def _send_poison(self):
        """Nonsense, a message from the future, and a task that a running sample does not have."""
        name = max(self._unchecked)
        wait_until(lambda: samples.status(name), "the sample to be seen")
        entries = samples.keys(self.site, ".plaquemap/samples")
        entries = (json.loads(samples.read(self.site, f".plaquemap/samples/{k}")) for k in entries)
        run = next(entry["run"] for entry in entries if entry["name"] == name) or "0" * 16
        work = Work(sample=name, run=run, action="detect.detect_block", step="../nowhere")
        unreadable = [self._chance.randbytes(50), json.dumps(vars(work) | {"version": 2}).encode()]
        with samples.channel(self.site) as channel:
            for route, body in itertools.product(_ROUTES[:-1], unreadable):
                channel.basic_publish(topology.WORK, route, body)
            channel.basic_publish("plaquemap.events", "", unreadable[0])
            channel.basic_publish(topology.WORK, "detect", work.model_dump_json())
        self._poison.update(unreadable)
        wait_until(lambda: self._poison <= self._dead_letters(), "the poison to be set aside")

    def _dead_letters(self):
        prefix = ".plaquemap/dead-letters"
        return {samples.read(self.site, f"{prefix}/{k}") for k in samples.keys(self.site, prefix)}

    def _is_quiet(self):
        with samples.channel(self.site) as channel:
            names = map(topology.queue_name, (*_ROUTES, topology.DEAD))
            depths = [channel.queue_declare(n, passive=True).method.message_count for n in names]
        return not any(depths) and not any(map(_is_busy, self._workers()))


def _is_busy(service):
    with contextlib.suppress(OSError):  # It is still starting.
        return samples.metric(service, "plaquemap_busy")
    return False


def _took_over_at(service):
    return max((line["time"] for line in samples.logged(service, role="coordinator")), default="")


def _kill_task(service):
    with contextlib.suppress(psutil.NoSuchProcess):
        if child := samples.task_process(service):
            child.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="plaquemap-chaos-"))
    print(f"Seed {options.seed}. The logs are in {folder}, which is removed if all goes well.")
    small = [samples.simulated(folder / f"small{seed}", seed, samples.WIDE) for seed in range(3)]
    specimens = itertools.cycle([samples.simulated_brain(folder / "brain"), *small * 2])
    faults = random.Random(options.seed).choices(FAULTS, k=options.faults)
    with (
        RabbitMQ(folder / "rabbitmq") as rabbitmq,
        Site(folder / "site", rabbitmq, triton=True, variables=VARIABLES) as site,
    ):
        os.environ.update(site.variables)
        chaos = Chaos(site, specimens, options.seed)
        for number, fault in enumerate(faults, 1):
            print(time.strftime("%X"), number, *fault, flush=True)
            chaos.strike(*fault)
        chaos.check()
    print(f"After {len(faults)} faults, all {len(chaos.dropped)} results are the embedded run's.")
    print("Tasks ended as", dict(chaos.outcomes()))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
