"""`output` and `update`: a loop that is closed outside the filter, whose errors arrive later.

`output` forms y from the present weights, and queues x and y. `update` then takes the oldest queued samples through
the pipeline. A rule of the common recursion with a step learns from the errors as they are. Any other is given the
d that they imply, e + s∗y, so that it works, and is monitored, as it is without a loop.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from momentap.config import Config
from momentap.engine.base import ADAPT, GAP, GIVEN, running
from momentap.engine.buffer import Place
from momentap.engine.memory import Directory
from momentap.engine.time.base import TimeEngine
from momentap.engine.time.driver import WEIGHTS
from momentap.engine.time.recursion import textbook
from momentap.errors import InputError
from momentap.jit.compile import entry
from momentap.jit.sums import SPAN, convolve
from momentap.jit.vectors import ahead, call, copy_numbers, data_of, pointer
from momentap.monitor import Report
from momentap.pipeline import validation
from momentap.pipeline.channel import Channel
from momentap.pipeline.feed import Job, Jobs
from momentap.pipeline.filtered_x import FilteredXChannel
from momentap.pipeline.pipeline import Pipeline
from momentap.pipeline.runaway import PROOF, Runaway, watch
from momentap.sizes import sample_limit
from momentap.state import Record, State, copy_into, require_finite

#: Errors may be this many samples late, beside those of the last call of `output`. Older samples are given up.
MOST_LATE = 1 << 16
#: The least free room in a new queue, in samples.
_ROOM = 2048
#: The samples for which an automatic filter rests after it first ran away, and how often that may double.
_FIRST_REST, _MOST_DOUBLINGS = 1 << 17, 8
_INDEX = np.dtype(np.int64)
_JOBS = {job: Job(job) for job in (ADAPT, GAP, GIVEN)}


class Queue(NamedTuple):
    """x and y with a row for each column, and the stream position of their index 0."""

    x: np.ndarray
    y: np.ndarray
    origin: int


class _Plan(Record):
    taps: int
    inputs: int
    channels: int
    x_columns: int
    #: The address of each channel's driver and plan, in turn.
    engines: int
    #: The cursor's `Place`, or 0 if the weights have been written already.
    place: int
    #: The weights of every channel, and working memory.
    weights: int
    work: int
    path_taps: int
    path: int
    runaway: int


class Loop:
    """The samples from the pipeline's position to `end` await their errors."""

    def __init__(self, pipeline: Pipeline) -> None:
        config, channels = pipeline.config, pipeline.channels
        if config.align or config.suppress or config.reference is not None:
            raise InputError("output and update need a filter without align, suppress or reference: use process")
        self._config, self._channels, self._pipeline, self._dtype = config, channels, pipeline, np.dtype(config.dtype)
        self._kinds, self._plain = "fiuc" if config.is_complex else "fiu", config.x_channels == config.d_channels == 1
        path = np.array(config.secondary_path or [1], self._dtype)
        self._history, self._runaway = max(config.taps, len(path)), Runaway.zeros()
        self.runaway = Runaway.view(self._runaway)
        self._weights = np.zeros((config.d_channels, config.inputs, config.taps), self._dtype)
        # Compiled code can fetch the weights of a time-domain engine by itself.
        self._fetching = type(running(channels[0].engine)).weights is TimeEngine.weights
        self._plan = Directory(
            _Plan,
            taps=config.taps,
            inputs=config.inputs,
            channels=config.d_channels,
            x_columns=config.x_channels,
            engines=np.array([(each.engine.driver.address, each.engine.plan.address) for each in channels], _INDEX),
            weights=self._weights,
            place=pipeline.cursor.origin if self._fetching else 0,
            work=np.zeros((2, _ROOM + SPAN), self._dtype),
            path_taps=len(path),
            path=path,
            runaway=self._runaway,
        )
        self._prepared: Config | None = None
        self._output, self._implied = _kernels(self._dtype)
        self._queue = Queue(
            np.zeros((config.x_channels, 0), self._dtype), np.zeros((config.d_channels, 0), self._dtype), 0
        )
        #: The position after the last output, and the length of that call if samples before it were given up.
        self.end, self._resume = -1, 0

    @property
    def pending(self) -> int:
        return max(self.end - self._pipeline.cursor.position, 0)

    def output(self, x: Any) -> Any:
        offsets = self._offsets() if self._config.center else None
        shape = x.shape if type(x) is np.ndarray else ()
        if not (self._plain and len(shape) == 1 and x.dtype.kind in self._kinds):
            x, shape = validation.arrange_x(self._config, x)
        rows, y, count = np.ascontiguousarray(x, self._dtype), np.empty(shape, self._dtype), len(x)
        head = self._pipeline.cursor.position
        queue, end, resume = self._queue, self.end, self._resume
        if end < head or end + count + SPAN > queue.origin + queue.x.shape[1]:
            queue, end = self._with_room(count, head, offsets), max(end, head)
        at = end - queue.origin
        if not self._fetching:
            self._weights[:] = [channel.weights() for channel in self._channels]
        if self._output(self._plan.address, id(queue.x), id(queue.y), queue.x.shape[1], at, id(rows), id(y), count):
            validation.check_finite(self._config, "x", x.reshape(count, -1))
            raise InputError("a sample of x is out of range")
        if offsets is not None:
            y = self._with_offsets(y, queue, at, offsets)
        if end - head > MOST_LATE:
            self._take(queue, head, np.zeros((end - head, len(queue.y))), _JOBS[GAP])
            resume = count
        self._queue, self.end, self._resume = queue, end + count, resume and count
        return y if shape else y[()]

    def update(self, e: Any, adapt: Any) -> None:
        config, head = self._config, self._pipeline.cursor.position
        if not (self._plain and type(e) is np.ndarray and e.ndim == 1 and e.dtype.kind in self._kinds):
            e = validation.arrange_e(config, e)
        count, waiting = len(e), max(self.end - head, 0)
        if count > waiting:
            raise InputError(f"update has {count} errors, but {waiting} samples await theirs: call output first")
        if not count:
            return
        if self._resume not in (0, count):
            raise InputError(
                f"errors are over {MOST_LATE} samples late, so give those of the last call of output: {self._resume}"
            )
        skipped, queue = waiting - count if self._resume else 0, self._queue
        if self._prepared is not self._pipeline.config:
            self._prepare()
        errors, d = np.ascontiguousarray(e, self._dtype), np.empty(e.shape, self._dtype)
        before, at = self._runaway.tobytes(), head + skipped - queue.origin
        self._implied(self._plan.address, id(queue.x), id(queue.y), queue.x.shape[1], at, id(errors), id(d), count)
        job: Any = _JOBS[GIVEN if self._given else GAP if head < self.runaway.resting else ADAPT]
        try:
            if adapt is not True or skipped:
                wanted = np.pad(validation.mask(adapt, count, len(queue.y)), ((skipped, 0), (0, 0)))
                job = Jobs(np.where(wanted, job, GAP).astype(np.uint8))
                errors, d = (np.pad(each.reshape(count, len(queue.y)), ((skipped, 0), (0, 0))) for each in (errors, d))
            self._take(queue, head, errors if self._given else d, job)
        except BaseException as error:
            self._runaway[:] = np.frombuffer(before, Runaway.dtype)
            if isinstance(error, InputError):
                validation.check_finite(config, "e", e.reshape(count, -1))
            raise
        self._resume = 0
        if self.runaway.strikes >= PROOF and self._pipeline.config.rule.automatic:
            self._stop_runaway()

    def process(self, x: Any, d: Any, adapt: Any) -> tuple[Any, Any]:
        """`Filter.process`. Samples that still await their errors are given up."""
        waiting, config = self.waiting(), self._config
        if not len(waiting):
            return self._pipeline.process(x, d, adapt)
        x, d, shape = validation.arrange(config, x, d)
        validation.check_values(config, x, d)
        before = (len(waiting), 0), (0, 0)
        jobs = np.pad(validation.mask(adapt, *d.shape), before, constant_values=GAP)
        y, e = self._pipeline.process(np.concatenate([waiting, x]), np.pad(d, before), Jobs(jobs))
        self._resume = 0
        return y[len(waiting) :].reshape(shape)[()], e[len(waiting) :].reshape(shape)[()]

    def amend(self, report: Report) -> Report:
        """Give the pipeline's report the position of `output`, and say so if the loop has been running away."""
        changes: dict[str, Any] = {"position": report.position + self.pending}
        if self.runaway.strikes >= PROOF or report.position < self.runaway.resting:
            state = "diverged" if report.state == "diverged" else "diverging"  # type: ignore[comparison-overlap]
            changes |= {"state": state, "advice": [self._on_runaway()], "suggestion": None}
        return report.model_copy(update=changes)

    def _on_runaway(self) -> str:
        model = (
            "The phase of secondary_path is more than 90° out"
            if self._config.secondary_path
            else "y comes back to the error more than 90° out of phase"
        )
        stopped = " The filter has silenced y, and tries again later." if self._pipeline.config.rule.automatic else ""
        return (
            f"{model} where x has power, so y makes the error grow at any step. "
            f"Measure the secondary path again, with its sign and all of its delay.{stopped}"
        )

    def waiting(self) -> np.ndarray:
        """The (n, columns) samples of x that await their errors."""
        head, queue = self._pipeline.cursor.position, self._queue
        return queue.x[:, head - queue.origin : max(self.end, head) - queue.origin].T

    def stored(self) -> State:
        head, queue = self._pipeline.cursor.position, self._queue
        kept = slice(head - self._history - queue.origin, self.end - queue.origin) if self.end >= head else slice(0)
        return {
            "x": queue.x[:, kept],
            "y": queue.y[:, kept],
            "resume": np.array([self._resume]),
            "runaway": self._runaway,
        }

    def restore(self, stored: State) -> None:
        require_finite(stored)
        head, length = self._pipeline.cursor.position, stored.get("x", self._queue.x).shape[-1]
        x, y = (np.zeros((len(rows), length), self._dtype) for rows in self._queue[:2])
        copy_into({"x": x, "y": y, "resume": (resume := np.zeros(1, _INDEX)), "runaway": self._runaway}, stored)
        if length >= self._history:
            self._queue, self.end = Queue(x, y, head - self._history), head + length - self._history
            self._queue, self._resume = self._with_room(0, head, None), int(np.clip(resume[0], 0, self.end - head))

    def _prepare(self) -> None:
        """Find out whether the present rule takes the errors as they are."""
        engines = [] if self._config.center else [*filter(None, (textbook(each.engine) for each in self._channels))]
        for engine in engines:
            engine.prepare_for_errors()
        self._prepared, self._given = self._pipeline.config, bool(engines)

    def _take(self, queue: Queue, head: int, d: np.ndarray, job: Any) -> None:
        at = slice(head - queue.origin, head - queue.origin + len(d))
        self._pipeline.process(queue.x[0, at] if d.ndim == 1 else queue.x[:, at].T, d, job)

    def _with_room(self, count: int, head: int, offsets: tuple[Any, Any] | None) -> Queue:
        """A new queue that holds what is still needed. After a call of `process`, that is in the channels."""
        old, origin, kept = self._queue, head - self._history, self._history + max(self.end - head, 0)
        x, y = (np.zeros((len(rows), 2 * kept + count + _ROOM), self._dtype) for rows in old[:2])
        if self.end >= head:
            for new, rows in ((x, old.x), (y, old.y)):
                new[:, :kept] = rows[:, origin - old.origin :][:, :kept]
        else:
            channels = self._channels if self._config.channels else self._channels[:1]
            x[:, :kept] = np.hstack(
                [_plain_x(channel)[channel.buffer.cursor - kept : channel.buffer.cursor] for channel in channels]
            ).T
            x[:, :kept] += 0 if offsets is None else offsets[0][:, None]
        return Queue(x, y, origin)

    def _stop_runaway(self) -> None:
        """Clear the weights, and rest for twice as long as the last time."""
        for channel in self._pipeline.changing():
            channel.assign(np.zeros_like(self._weights[0]))
        self.runaway.strikes, self.runaway.stops = 0, min(self.runaway.stops + 1, _MOST_DOUBLINGS)
        self.runaway.resting = self.end + _FIRST_REST * 2 ** (self.runaway.stops - 1)

    def _offsets(self) -> tuple[Any, Any]:
        """The means that the filter removes from the columns of x and d."""
        means, wide = self._pipeline.stages["dc"].state, np.promote_types(self._dtype, np.float64)
        return means["x"]["mean"].copy().view(wide), means["d"]["mean"].copy().view(wide)

    def _with_offsets(self, y: np.ndarray, queue: Queue, at: int, offsets: tuple[Any, Any]) -> np.ndarray:
        """Make y what the filter would give: the response to x less its offset, plus the offset of d."""
        x_means = offsets[0].reshape(-1, self._config.inputs)
        gains = np.array([channel.weights().sum(axis=1) for channel in self._channels])
        shift = offsets[1] - (gains * x_means).sum(axis=1)
        queue.y[:, at : at + y.size // len(shift)] += shift[:, None]
        return np.asarray(y + (shift[0] if len(shift) == 1 else shift), self._dtype)


def _plain_x(channel: Channel) -> np.ndarray:
    return channel.path.x[:, None] if isinstance(channel, FilteredXChannel) else channel.buffer.frames


@cache
def _kernels(dtype: np.dtype) -> tuple[Callable[..., int], Callable[..., int]]:
    """Both take the plan, the queue's arrays and their row's length, an index, two arrays, and their samples."""
    most = sample_limit(dtype)

    def output(address: int, xs: int, ys: int, row: int, at: int, x: int, y: int, count: int) -> int:
        plan = pointer(address, _Plan)
        given, queued = pointer(data_of(x), dtype), ahead(pointer(data_of(xs), dtype), at)
        for i in range(count * plan.x_columns):
            if not abs(given[i]) <= most:
                return 1
        for column in range(plan.x_columns):
            copy_numbers(ahead(given, column), plan.x_columns, ahead(queued, column * row), 1, count)
        engines, work = pointer(plan.engines, _INDEX), pointer(plan.work, dtype)
        for channel in range(plan.channels):
            weights = ahead(pointer(plan.weights, dtype), channel * plan.inputs * plan.taps)
            if plan.place:
                call(engines[2 * channel], engines[2 * channel + 1], weights, pointer(plan.place, Place).index, WEIGHTS)
            out = ahead(pointer(data_of(ys), dtype), channel * row + at)
            for first in range(0, count, _ROOM):
                size = min(count - first, _ROOM)
                for column in range(plan.inputs):
                    own = ahead(queued, (channel if plan.x_columns > plan.inputs else column) * row + first)
                    convolve(ahead(weights, column * plan.taps), plan.taps, own, work, size)
                    for n in range(size):
                        out[first + n] = out[first + n] + work[n] if column else work[n]
            copy_numbers(out, 1, ahead(pointer(data_of(y), dtype), channel), plan.channels, count)
        return 0

    def implied(address: int, xs: int, ys: int, row: int, at: int, e: int, d: int, count: int) -> int:
        plan = pointer(address, _Plan)
        errors, desired, heard = pointer(data_of(e), dtype), pointer(data_of(d), dtype), pointer(plan.work, dtype)
        for channel in range(plan.channels):
            for first in range(0, count, _ROOM):
                played, size = ahead(pointer(data_of(ys), dtype), channel * row + at + first), min(count - first, _ROOM)
                convolve(pointer(plan.path, dtype), plan.path_taps, played, heard, size)
                for n in range(size):
                    desired[(first + n) * plan.channels + channel] = (
                        errors[(first + n) * plan.channels + channel] + heard[n]
                    )
                if plan.channels == 1:
                    x = ahead(pointer(data_of(xs), dtype), at + first)
                    watch(pointer(plan.runaway, Runaway), x, heard, ahead(errors, first), size)
        return 0

    return entry(output), entry(implied)
