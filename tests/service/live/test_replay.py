"""A model of a resuming client against the replay state, with cuts, crashes and retunes in every order."""

import random
from collections import deque

import numpy as np
import pytest

import momentap as mt
from momentap.wire import Block, ServiceError
from momentap_service.live.replay import MAX_RETUNES, ReplayState
from momentap_service.stores.meta import Meta
from tests.service.talk import LMS, expected, signals

SIZE = 10


def as_bytes(answer):
    return np.transpose([each for each in answer if each is not None]).tobytes()


class World:
    def __init__(self, seed):
        self.x, self.d = signals(3000, seed)
        self.random = random.Random(seed)
        self.state = ReplayState.begin(mt.Filter(**LMS))
        self.change(lambda draft: draft.attach("s", None))
        self.attached, self.in_flight = True, deque()
        self.answers, self.kept_from = {}, 0
        self.retunes, self.unplaced = [], []

    @property
    def received(self):
        return SIZE * len(self.answers)

    def change(self, edit):
        draft = self.state.draft()
        result = edit(draft)
        self.row, self.state = draft.checkpoint(True).row, draft
        return result

    def frame(self):
        if self.attached:
            at = self.state.progress
            self.in_flight.append((at, as_bytes(self.state.process(self.block(at), "s"))))

    def block(self, at):
        return Block("process", self.x[at : at + SIZE], self.d[at : at + SIZE])

    def deliver(self):
        if self.in_flight:
            at, answer = self.in_flight.popleft()
            assert self.answers.setdefault(at, answer) == answer

    def acknowledge(self):
        if self.attached:
            self.state.acknowledge(self.received)

    def begin_checkpoint(self):
        if self.attached and not self.state.pending:
            self.state.begin_checkpoint()

    def checkpoint(self):
        self.row, _, saved = self.state.checkpoint(self.attached, compact=self.random.random() < 0.7)
        self.kept_from = saved if self.attached else self.kept_from

    def retune(self):
        changes = {"step": self.random.uniform(0.001, 0.05)}
        position = self.change(lambda draft: draft.retune(changes, self.attached)) + self.state.updated
        (self.retunes if self.attached else self.unplaced).append((position, changes))

    def cut(self):
        self.attached = False
        self.in_flight.clear()

    def crash(self):
        self.cut()
        self.state = ReplayState.load(Meta.decode(self.row.meta), self.row)
        for _, changes in (self.retunes + self.unplaced)[-1:]:
            assert self.state.filter.config.rule.step == self.state.config["rule"]["step"] == changes["step"]

    def resume(self):
        self.cut()
        assert self.state.resume_position("s", self.received) == self.received
        self.change(lambda draft: draft.attach("s", self.received))
        assert self.kept_from <= self.state.progress <= self.received
        self.retunes += [(max(position, self.received), changes) for position, changes in self.unplaced]
        self.attached, self.unplaced = True, []


class LoopWorld(World):
    def block(self, at):
        """Two calls of output, and then their errors."""
        piece = slice(at, at + SIZE)
        return (
            Block("output", self.x[piece], None) if at // SIZE % 4 < 2 else Block("update", None, 0.1 * self.d[piece])
        )


def live_through(world):
    odds = {"frame": 14, "deliver": 10, "acknowledge": 2, "begin_checkpoint": 2, "checkpoint": 2}
    odds |= {"retune": 2, "cut": 0.3, "crash": 0.7, "resume": 1.5}
    for step in world.random.choices(list(odds), list(odds.values()), k=300):
        getattr(world, step)()
    world.resume()
    while world.received < len(world.x):
        world.frame()
        world.deliver()
    return b"".join(world.answers.values())


@pytest.mark.parametrize("seed", range(25))
def test_the_output_is_that_of_an_unbroken_run(seed):
    world = World(seed)
    assert live_through(world) == expected(world.x, world.d, retunes=world.retunes)


@pytest.mark.parametrize("seed", range(10))
def test_so_is_that_of_a_loop(seed):
    world, f, outputs = LoopWorld(seed), mt.Filter(**LMS), []
    answers = live_through(world)
    for at in range(0, len(world.x), SIZE):
        for position, changes in world.retunes:
            if position == at:
                f.retune(**changes)
        block = world.block(at)
        outputs.append(f.output(block.x).tobytes() if block.call == "output" else f.update(block.d) or b"")
    assert answers == b"".join(outputs)


def test_an_acknowledged_checkpoint_holds_one_snapshot():
    world = World(0)
    for step in (world.frame, world.begin_checkpoint, world.frame, world.deliver, world.acknowledge):
        step()
    row, _, saved = world.state.checkpoint(True, compact=True)
    assert (row.base, saved, mt.Filter.restore(row.snapshot).position) == (b"", SIZE, SIZE)


def test_the_journal_of_retunes_is_bounded():
    state = World(0).state
    for _ in range(MAX_RETUNES):
        state.retune({"step": 0.01}, attached=True)
    with pytest.raises(ServiceError, match="not acknowledged"):
        state.retune({"step": 0.02}, attached=True)
    state.retune({"step": 0.02}, attached=False)
    assert (state.retunes, state.session) == ((), None)
