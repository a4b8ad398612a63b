"""`output` and `update`: a loop that is closed outside the filter, whose errors arrive later.

`output` forms y from the present weights, and queues x and y. `update` then takes the oldest queued samples through
the pipeline. A rule of the common recursion with a step learns from the errors as they are. Any other is given the
d that they imply, e + s∗y, so that it works, and is monitored, as it is without a loop.
"""

from typing import Any

import numpy as np

from momentap.config import Config
from momentap.engine.base import GAP, running
from momentap.engine.memory import Directory
from momentap.engine.time.base import TimeEngine
from momentap.engine.time.recursion import textbook
from momentap.errors import InputError
from momentap.jit.sums import SPAN
from momentap.monitor import Report
from momentap.pipeline import validation
from momentap.pipeline.channel import Channel
from momentap.pipeline.feed import Job, Jobs
from momentap.pipeline.filtered_x import FilteredXChannel
from momentap.pipeline.gaps import held
from momentap.pipeline.pipeline import Pipeline
from momentap.pipeline.queue import MOST_LATE, WORK_ROW, WORK_ROWS, Plan, Queue, kernels
from momentap.pipeline.runaway import MOST_GAIN, PROOF, SOUND, WRONG_PHASE, Runaway
from momentap.sizes import sample_limit
from momentap.stages.base import require
from momentap.state import State, copy_into, largest, require_finite

#: The samples for which an automatic filter rests after it first ran away, and how often that may double.
_FIRST_REST, _MOST_DOUBLINGS = 1 << 17, 8
_NO_DTYPE = np.dtype("V1")


class Loop:
    """The samples from the pipeline's position to `end` await their errors."""

    def __init__(self, pipeline: Pipeline) -> None:
        config, channels = pipeline.config, pipeline.channels
        validation.check_loop(config)
        self._config, self._channels, self._pipeline, self._dtype = config, channels, pipeline, np.dtype(config.dtype)
        path = np.array(config.secondary_path or [1], self._dtype)
        self._history, self._runaway = max(config.taps, len(path)), Runaway.zeros()
        self.runaway = Runaway.view(self._runaway)
        self.runaway.gain = 1
        self._weights = np.zeros((config.d_channels, config.inputs, config.taps), self._dtype)
        self._directory = Directory(
            Plan,
            taps=config.taps,
            inputs=config.inputs,
            channels=config.d_channels,
            x_columns=config.x_channels,
            engines=np.array([(each.engine.driver.address, each.engine.plan.address) for each in channels], np.int64),
            place=pipeline.cursor.origin,
            fetching=type(running(channels[0].engine)).weights is TimeEngine.weights,
            weights=self._weights,
            work=np.zeros((WORK_ROWS, WORK_ROW), self._dtype),
            path_taps=len(path),
            path=path,
            path_gain=np.abs(np.fft.fft(path, 4 * len(path))).max(),
            limited=bool(config.secondary_path),
            runaway=self._runaway,
            end=-1,
        )
        self._plan, self._address = self._directory.fields, self._directory.address
        self._output, self._imply, self._update = kernels(self._dtype)
        self._use(self._new_queue(0, 0))
        # The settings that `output` and `update` last ran with.
        self._played: Config | None = None
        self._prepared: Config | None = None
        # Compiled code alone can take a vector of this dtype.
        plain = config.x_channels == config.d_channels == 1 and self._plan.fetching
        self._plain = self._dtype if plain and not config.center and config.missing != "skip" else _NO_DTYPE

    @property
    def end(self) -> int:
        return self._plan.end

    @property
    def pending(self) -> int:
        return max(self._plan.end - self._pipeline.cursor.position, 0)

    def output(self, x: Any) -> Any:
        plan, config = self._plan, self._pipeline.config
        if self._played is not config:
            plan.automatic, self._played = config.rule.automatic, config
        queue, end, resume = self._queue, plan.end, plan.resume
        try:
            if type(x) is np.ndarray and x.dtype is self._plain and x.ndim == 1 and (count := len(x)):
                rows, y = np.ascontiguousarray(x), np.empty(count, self._dtype)
                if not self._output(self._address, id(rows), id(y), count):
                    return y
            return self._any_output(x)
        except BaseException:
            self._use(queue)
            plan.end, plan.resume = end, resume
            raise

    def update(self, e: Any, adapt: Any) -> None:
        pipeline, runaway, before = self._pipeline, self.runaway, self._runaway.tobytes()
        if self._prepared is not pipeline.config:
            self._prepare()
        try:
            plain = adapt is True and type(e) is np.ndarray and e.dtype is self._plain and e.ndim == 1
            if not (plain and pipeline.run_compiled(self._update, self._address, np.ascontiguousarray(e))):
                self._runaway[:] = np.frombuffer(before, Runaway.dtype)
                self._any_update(e, adapt)
        except BaseException:
            self._runaway[:] = np.frombuffer(before, Runaway.dtype)
            raise
        if runaway.finding:
            self._start_over()

    def process(self, x: Any, d: Any, adapt: Any) -> tuple[Any, Any]:
        """`Filter.process`. Samples that still await their errors are given up."""
        if not (pending := self.pending):
            return self._pipeline.process(x, d, adapt)
        x, d, shape = validation.arrange(self._config, x, d)
        validation.check_values(self._config, x, d)
        jobs = np.pad(validation.mask(adapt, *d.shape), ((pending, 0), (0, 0)), constant_values=GAP)
        if not len(d):
            return tuple(np.empty((2, *shape), self._dtype))
        x, d = np.concatenate([self._oldest_x(pending), x]), np.concatenate([self._oldest_y(pending), d])
        y, e = self._pipeline.process(x, d, Jobs(jobs))
        self._plan.resume = 0
        return y[pending:].reshape(shape)[()], e[pending:].reshape(shape)[()]

    def amend(self, report: Report) -> Report:
        """Give the pipeline's report the position of `output`, and say what is wrong with the loop."""
        changes: dict[str, Any] = {"position": report.position + self.pending}
        runaway, automatic, has_path = self.runaway, self._pipeline.config.rule.automatic, self._config.secondary_path
        if report.position < runaway.resting if automatic else runaway.strikes >= PROOF:
            cause = "The phase of secondary_path is" if has_path else "y comes back to the error"
            advice = (
                f"{cause} about 90° out or more where x has power, so y makes the error grow. "
                "Measure the secondary path again, with its sign and all of its delay."
            )
            advice += " The filter has silenced y, and tries again later." * automatic
            state = "diverged" if report.state == "diverged" else "diverging"
            changes |= {"state": state, "advice": [advice], "suggestion": None}
        elif automatic and runaway.gain > 1:
            expected = "secondary_path says" if has_path else "it went out"
            advice = (
                f"y came back about {runaway.gain:.2g} times louder than {expected}, so the filter started over, "
                "and divides the errors by that. Measure the secondary path again."
            )
            changes["advice"] = [*report.advice, advice]
        return report.model_copy(update=changes)

    def stored(self) -> State:
        head, queue, end = self._pipeline.cursor.position, self._queue, self.end
        kept = slice(head - self._history - queue.origin, end - queue.origin) if end >= head else slice(0)
        return {
            "x": queue.x[:, kept],
            "y": queue.y[:, kept],
            "gaps": queue.gaps[:, kept],
            "ends": np.array([end, self._plan.resume], np.int64),
            "runaway": self._runaway,
        }

    def restore(self, stored: State) -> None:
        require_finite(stored)
        head, runaway = self._pipeline.cursor.position, self.runaway
        queue = self._new_queue(np.size(stored.get("x", ())) // self._config.x_channels, head - self._history)
        ends, length = np.zeros(2, np.int64), queue.x.shape[1]
        copy_into({"x": queue.x, "y": queue.y, "gaps": queue.gaps, "ends": ends, "runaway": self._runaway}, stored)
        end, resume = ends.tolist()
        require(
            "loop",
            end >= -1 and length == (end - queue.origin if end >= head else 0),
            0 <= resume <= max(end - head, 0),
            largest(queue.x) <= sample_limit(self._dtype),
            self._config.missing == "skip" or not queue.gaps.any(),
            1 <= runaway.gain <= MOST_GAIN,
            0 <= runaway.stops <= _MOST_DOUBLINGS and runaway.resting <= end + (_FIRST_REST << _MOST_DOUBLINGS),
            min(runaway.xx, runaway.yy, runaway.ee, runaway.trial_yy, runaway.trial_ee, runaway.limit) >= 0,
        )
        self._use(queue)
        self._plan.end, self._plan.resume = end, resume

    def _any_output(self, x: Any) -> Any:
        config, plan, head = self._config, self._plan, self._pipeline.cursor.position
        x, shape = validation.arrange_x(config, x)
        validation.check_signal(config, "x", x)
        rows, y, count = np.ascontiguousarray(x, self._dtype), np.empty(shape, self._dtype), len(x)
        if not count:
            return y
        if (late := self.pending) > MOST_LATE:
            self._pipeline.process(self._oldest_x(late), self._oldest_y(late), Job(GAP))
            plan.resume, head = count, plan.end
        if plan.end < head or plan.end + count + SPAN > plan.origin + plan.row:
            self._renew_queue(count, head)
        at = slice(plan.end - plan.origin, plan.end - plan.origin + count)
        if config.missing == "skip":
            self._queue.gaps[:, at] = np.isnan(rows).T
            rows = held(rows, self._queue.x[:, at.start - 1])[0]
        if not plan.fetching:
            self._weights[:] = [channel.weights() for channel in self._channels]
        if self._output(self._address, id(rows), id(y), count):
            raise InputError("a sample of x is out of range")
        if config.center:
            y = self._with_offsets(y, at)
        return y if shape else y[()]

    def _any_update(self, e: Any, adapt: Any) -> None:
        config, plan, head = self._config, self._plan, self._pipeline.cursor.position
        e = validation.arrange_e(config, e)
        count, pending = len(e), self.pending
        if count > pending:
            raise InputError(f"update has {count} errors, but {pending} samples await theirs: call output first")
        validation.check_signal(config, "e", e)
        wanted = None if adapt is True else validation.mask(adapt, *e.shape)
        if not count:
            return
        if plan.resume not in (0, count):
            raise InputError(
                f"errors are over {MOST_LATE} samples late, so give those of the last call of output: {plan.resume}"
            )
        skipped = pending - count if plan.resume else 0
        errors, d = np.ascontiguousarray(e, self._dtype), np.empty(e.shape, self._dtype)
        job: Any = Job(self._imply(self._address, head + skipped, id(errors), id(d), count))
        if wanted is not None or skipped:
            jobs = np.full(d.shape, job) if wanted is None else np.where(wanted, job, GAP)
            job = Jobs(np.pad(jobs, ((skipped, 0), (0, 0)), constant_values=GAP).astype(np.uint8))
            d = np.concatenate([self._oldest_y(skipped), d])
        self._pipeline.process(self._oldest_x(len(d)), d, job)
        plan.resume = 0

    def _prepare(self) -> None:
        """Find out whether the present rule takes the errors as they are."""
        engines = [] if self._config.center else [*filter(None, (textbook(each.engine) for each in self._channels))]
        for engine in engines:
            engine.prepare_for_errors()
        self._plan.given, self._plan.automatic = bool(engines), self._pipeline.config.rule.automatic
        self._prepared = self._pipeline.config

    def _oldest_x(self, count: int) -> np.ndarray:
        """The x of the oldest pending samples, as it was given."""
        queue, at = self._queue, self._oldest(count)
        return (np.where(queue.gaps[:, at], np.nan, queue.x[:, at]) if queue.gaps[:, at].any() else queue.x[:, at]).T

    def _oldest_y(self, count: int) -> np.ndarray:
        """What stands in for the d of samples that are given up. Zeros would move its offset."""
        y = self._queue.y[:, self._oldest(count)].T
        return np.where(abs(y) <= sample_limit(self._dtype), y, 0)

    def _oldest(self, count: int) -> slice:
        first = self._pipeline.cursor.position - self._queue.origin
        return slice(first, first + count)

    def _new_queue(self, length: int, origin: int) -> Queue:
        x, y = (np.zeros((rows, length), self._dtype) for rows in (self._config.x_channels, self._config.d_channels))
        return Queue(x, y, np.zeros(x.shape, bool), origin)

    def _use(self, queue: Queue) -> None:
        self._directory.enter(x=queue.x, y=queue.y, origin=queue.origin, row=queue.x.shape[1])
        self._queue = queue

    def _renew_queue(self, count: int, head: int) -> None:
        """Move what is still needed to a queue with room. After a call of `process`, that is in the channels."""
        old, kept = self._queue, self._history + self.pending
        new = self._new_queue(2 * kept + count + WORK_ROW, head - self._history)
        if self.end >= head:
            for target, source in zip(new[:3], old[:3], strict=True):
                target[:, :kept] = source[:, new.origin - old.origin :][:, :kept]
        else:
            channels = self._channels if self._config.channels else self._channels[:1]
            recent = slice(channels[0].buffer.cursor - kept, channels[0].buffer.cursor)
            new.x[:, :kept] = np.hstack([_plain_x(channel)[recent] for channel in channels]).T
            if self._config.center:
                new.x[:, :kept] += self._offsets()[0][:, None]
            if isinstance(channels[0], FilteredXChannel):
                played = channels[0].path.state["y"]
                new.y[0, kept - len(played) : kept] = played
        self._use(new)
        self._plan.end = max(self.end, head)

    def _start_over(self) -> None:
        """Clear the weights. After a wrong phase, rest for twice as long as the last time."""
        runaway = self.runaway
        for channel in self._pipeline.changing():
            channel.assign(np.zeros_like(self._weights[0]))
        if runaway.finding == WRONG_PHASE:
            runaway.stops = min(runaway.stops + 1, _MOST_DOUBLINGS)
            runaway.resting = self.end + _FIRST_REST * 2 ** (runaway.stops - 1)
        runaway.finding = SOUND

    def _offsets(self) -> tuple[Any, Any]:
        """The means that the filter removes from the columns of x and d."""
        means, wide = self._pipeline.stages["dc"].state, np.promote_types(self._dtype, np.float64)
        return means["x"]["mean"].copy().view(wide), means["d"]["mean"].copy().view(wide)

    def _with_offsets(self, y: np.ndarray, at: slice) -> np.ndarray:
        """Make y what the filter would give: the response to x less its offset, plus the offset of d."""
        x_means, d_means = self._offsets()
        shift = d_means - (self._weights.sum(axis=2) * x_means.reshape(-1, self._config.inputs)).sum(axis=1)
        self._queue.y[:, at] += shift[:, None]
        return np.asarray(y + (shift[0] if len(shift) == 1 else shift), self._dtype)


def _plain_x(channel: Channel) -> np.ndarray:
    return channel.path.x[:, None] if isinstance(channel, FilteredXChannel) else channel.buffer.frames
