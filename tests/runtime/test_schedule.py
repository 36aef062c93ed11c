"""The coordinator's bookkeeping, on receipts in a folder."""

import random
import tracemalloc
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.bookkeeping import job_of
from plaquemap.cluster.schedule import Schedule
from plaquemap.core.geometry import Box
from plaquemap.core.messages import Cut
from plaquemap.runtime.planner import plan
from plaquemap.runtime.steps import Ledger, receipt_key
from plaquemap.store.folder import FolderStore

RUN = "0" * 16
shapes = st.tuples(*[st.integers(1, 9)] * 3)


@given(shapes, shapes)
def test_a_cut_numbers_the_boxes_that_split_gives(shape, unit):
    cut, boxes = Cut(shape, unit), list(Box.of(shape).split(unit))
    assert [cut.box(number) for number in range(len(cut))] == boxes
    assert all(box in cut and box.grown(1) not in cut for box in boxes)
    assert Box(shape, shape) not in cut


class World:
    """Workers that write receipts and nothing else, and check that their inputs are there."""

    def __init__(self, folder, blocks):
        self.store, self.steps = FolderStore(folder), plan(job_of(blocks))
        self.done = Counter()

    def schedule(self, window):
        return Schedule("s", RUN, self.steps, Ledger(self.store), window)

    def do(self, work):
        if work.action == "ingest.seal":
            assert all(map(Ledger(self.store).is_closed, self.steps))
        else:
            self._do_in_step(work, next(step for step in self.steps if step.folder == work.step))
        self.done[work.step, work.action, work.box] += 1

    def _do_in_step(self, work, step):
        ledger = Ledger(self.store)
        assert all(map(ledger.is_closed, step.needs))
        for phase in step.phases:
            if phase.tasks.template.action == work.action:
                receipt = b'{"seconds": 0, "remark": null}'
                return self.store.write(receipt_key(phase.tasks.on(work.box)), receipt)
            assert all(map(ledger.has_receipt, phase.tasks))
        for key in step.outputs:
            self.store.write(f"{key}/part", b"")
        return ledger.close(step)


@pytest.mark.parametrize("seed", range(3))
def test_each_task_is_done_once_and_in_order_despite_restarts_and_repeated_reports(tmp_path, seed):
    chance, world = random.Random(seed), World(tmp_path, 24)
    schedule, out, reported, shares = world.schedule(5), [], [], [0.0]
    while not world.done["", "ingest.seal", None]:
        out += schedule.release()
        assert max(Counter(work.service for work in out).values()) <= 5
        work = out.pop(chance.randrange(len(out)))
        world.do(work)
        reported.append(work.finished())
        for report in reported[-1], *chance.choices(reported, k=3):
            schedule.finish(report)
        shares.append(schedule.share_done)
        if chance.random() < 0.1:
            schedule, out = world.schedule(5), []
    tasks = sum(len(phase.tasks) for step in world.steps for phase in step.phases)
    assert list(world.done.values()) == [1] * (tasks + len(world.steps) + 1)
    assert shares == pytest.approx(sorted(shares))
    assert shares[-1] == 1


def test_only_short_rounds_are_urgent(tmp_path):
    def urgency_of_detection(blocks):
        schedule = World(tmp_path, blocks).schedule(64)
        while (out := schedule.release())[0].action != "detect.detect_block":
            for work in out:
                schedule.finish(work)
        return {work.urgent for work in out}

    assert (urgency_of_detection(16), urgency_of_detection(17)) == ({True}, {False})


def test_a_million_blocks_are_planned_without_being_made(tmp_path):
    tracemalloc.start()
    schedule = World(tmp_path, 1_000_000).schedule(64)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert schedule.backlog()["detect"] == 1_000_000
    assert peak_bytes < 1_000_000
