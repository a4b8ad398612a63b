"""The errors that momentap raises. A call that raises one leaves its filter unchanged."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class MomentapError(Exception):
    """The base of every momentap error."""


class InputError(MomentapError, ValueError):
    """Samples, settings or a snapshot that cannot be used. The message names the cause."""

    @classmethod
    def from_validation(cls, error: "ValidationError") -> "InputError":
        """Turn pydantic's report into one line that names each bad setting."""
        faults = []
        for fault in error.errors(include_url=False)[:8]:
            where = ".".join(str(part)[:64] for part in fault["loc"])
            what = fault["msg"].removeprefix("Value error, ")[:300]
            if fault["type"] == "extra_forbidden":
                what = "unknown setting"
            elif isinstance(fault["input"], float | str) and fault["type"] != "value_error":
                what += f", not {fault['input']!r:.40}"
            faults.append(f"{where}: {what}" if where else what)
        return cls("; ".join(faults))


class DivergenceError(MomentapError):
    """The weights ran away, because the step is too large for the signal.

    `position` is where the filter stands now, and `stable_step` is a step that suits the samples it was given.
    """

    def __init__(self, message: str, position: int = 0, stable_step: float | None = None) -> None:
        super().__init__(message)
        self.position = position
        self.stable_step = stable_step
