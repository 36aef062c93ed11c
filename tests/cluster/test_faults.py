"""Each kind of fault once, in a seeded order. `make chaos` draws 200 of them."""

import itertools
import random

from stack.site import Site
from tests.cluster import samples
from tests.cluster.chaos import KILLS, SERVERS, VARIABLES, Chaos


def test_kills_restarts_copies_and_poison_change_no_result(rabbitmq, tmp_path, monkeypatch):
    brain = samples.simulated_brain(tmp_path / "brain")
    small = samples.simulated(tmp_path / "small", seed=0, shape=samples.WIDE)
    faults = [*KILLS, *(("restart", server) for server in SERVERS), ("poison", "")]
    random.Random(0).shuffle(faults)
    with Site(tmp_path / "site", rabbitmq, triton=True, variables=VARIABLES) as site:
        for name, value in site.variables.items():
            monkeypatch.setenv(name, value)
        chaos = Chaos(site, itertools.chain([brain], itertools.repeat(small)), seed=0)
        for fault in faults:
            chaos.strike(*fault)
        chaos.check()
    outcomes = chaos.outcomes()
    assert outcomes["outage"] > 0
    assert outcomes["duplicate"] + outcomes["spare"] > outcomes["done"] / 4
    assert outcomes["error"] == 0
