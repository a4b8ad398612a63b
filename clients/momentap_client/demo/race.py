"""Three filters in a service, fed from one room, which a visitor may retune, reset or delete meanwhile."""

import threading
from contextlib import suppress

import numpy as np
from pydantic import BaseModel, Field

from momentap.errors import DivergenceError, MomentapError
from momentap.filter import Filter
from momentap.monitor import Report
from momentap.rules.adaptive_momentum import AdaptiveMomentum
from momentap.rules.base import Rule
from momentap.rules.lms import LMS
from momentap.rules.momentum import Momentum
from momentap.wire import ServiceError
from momentap_client.demo.room import RATE, TAPS, Room
from momentap_client.remote.blocking import RemoteFilter, connect

# Theory gives them misadjustments near 0.02, 0.04 and 0.01: three levels that can be told apart.
RULES = (LMS(step=3e-4), Momentum(step=6e-5, momentum=0.9), AdaptiveMomentum(memory=16_000))
ABOUT = (
    f"All learn one {TAPS}-tap room from coloured noise, and should settle where theory predicts. Momentum has twice "
    "the effective step of LMS, so it arrives sooner and settles higher. Adaptive momentum undoes the colour and "
    "sets its own step, so its curve levels out soonest and lowest."
)
_DELETED = "it was deleted. Restart the race to bring it back."


class Join(BaseModel):
    """A point at which a racer came into the race, after a reset or after sitting out."""

    position: int = Field(description="The racer's own position then.")
    behind: int = Field(description="Samples by which the race's position is ahead of the racer's from there on.")


class Racer:
    """One filter. What the service refuses takes it out of the race only for as long as the cause lasts."""

    def __init__(self, url: str, rule: Rule) -> None:
        self.name, self._url, self._rule = rule.name, url, rule
        self.trouble: str | None = None
        self.joins: list[Join] = []
        self._filter: RemoteFilter | None = None
        self._told: np.ndarray | None = None

    def enter(self) -> None:
        """Start as a new filter, in place of whatever has this name."""
        self.leave()
        self.trouble, self.joins = None, []
        new = Filter(taps=TAPS, rule=self._rule, rate=RATE)
        self._filter = connect(self._url, self.name, snapshot=new.snapshot(), force=True)

    def feed(self, x: np.ndarray, d: np.ndarray, response: np.ndarray, position: int) -> None:
        """`position` is that of the race, at the first of these samples."""
        try:
            self._filter = remote = self._filter or connect(self._url, self.name)
            if self._told is not response:
                remote.true_weights = self._told = response
            remote.process(x, d)
            self.trouble = None
            self._note(remote.position - len(d), position)
        except DivergenceError:
            self.trouble = "it diverged. Its page has the remedy."
        except MomentapError as error:
            self.leave()
            was_reset = isinstance(error, ServiceError) and error.code in ("epoch_changed", "superseded")
            was_deleted = isinstance(error, ServiceError) and error.code == "not_found"
            self.trouble = None if was_reset else _DELETED if was_deleted else str(error)

    def _note(self, own: int, race: int) -> None:
        earlier = [join for join in self.joins if join.position < own]
        if race - own != (earlier[-1].behind if earlier else 0):
            earlier.append(Join(position=own, behind=race - own))
        self.joins = earlier

    def report(self) -> Report | None:
        with suppress(MomentapError):  # The next feed finds the cause.
            return self._filter.report() if self._filter else None
        return None

    def leave(self) -> None:
        if self._filter:
            with suppress(MomentapError):  # The filter has gone, or the service has.
                self._filter.close()
        self._filter = self._told = None


class Race:
    """Other threads ask for a new room or a new start by setting an event; `advance` then sees to it."""

    def __init__(self) -> None:
        self.racers: list[Racer] = []
        self.wants_new_room, self.wants_restart = threading.Event(), threading.Event()
        self._room, self._position = Room(), 0

    def start(self, url: str) -> None:
        racers = [Racer(url, rule) for rule in RULES]
        for racer in racers:
            racer.enter()
        self.racers = racers

    def advance(self, samples: int) -> None:
        if self.wants_new_room.is_set():
            self.wants_new_room.clear()
            self._room.change()
        if self.wants_restart.is_set():
            self.wants_restart.clear()
            self._position = 0
            for racer in self.racers:
                racer.enter()
        x, d = self._room.listen(samples)
        for racer in self.racers:
            racer.feed(x, d, self._room.response, self._position)
        self._position += samples

    def stop(self) -> None:
        for racer in self.racers:
            racer.leave()
