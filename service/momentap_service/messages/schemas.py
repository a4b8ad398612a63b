"""The shapes of requests and answers, for checking them and for the OpenAPI schema."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from momentap.config import Config
from momentap.model import Settings as Checked
from momentap.monitor.report import Report, State
from momentap.wire import CODES, Format, Output
from momentap.wire.arrays import JsonArray
from momentap.wire.events import MAX_POSITION, Label

Position = Annotated[int, Field(ge=0, le=MAX_POSITION)]


# Queries


class EpochQuery(Checked, defer_build=False):  # Built late, a model of a query makes FastAPI warn.
    epoch: Label | None = Field(None, description="Refuse unless the filter is in this epoch.")


class WriteQuery(EpochQuery):
    force: bool = Field(False, description="Close the stream that is writing to the filter, if there is one.")


class RestartQuery(WriteQuery):
    new_epoch: Label | None = Field(None, description="A random name for the new epoch makes a retry safe.")


_KEEP = "False: never store the filter, and remove it soon after its last use."


class CreateQuery(Checked, defer_build=False):
    keep: bool = Field(True, description=_KEEP)


class SnapshotQuery(RestartQuery):
    keep: bool | None = Field(None, description=f"{_KEEP} A filter that exists stays as it was created.")


class FrameQuery(WriteQuery):
    format: Format = Field("f32", description="The type of a binary frame's values.")
    output: Output = Field("ye", description="Whether to answer with y and e, or e alone.")


class OutputQuery(FrameQuery):
    position: Position | None = Field(None, description="That of the first sample; makes a retry safe.")


class ProcessQuery(OutputQuery):
    adapt: bool = Field(True, description="False holds the weights.")
    mask: bool = Field(False, description="A binary frame ends with a byte for each value of d or e: 0 holds there.")


class StreamQuery(FrameQuery):
    report: float = Field(2, ge=0)
    each: bool = False
    halt: bool = False
    session: Label | None = None
    received: Position | None = None


# Bodies


class NewWeights(Checked):
    weights: JsonArray = Field(description="Shaped like the filter's weights.")


class TrueWeights(Checked):
    weights: JsonArray | None = Field(description="Shaped like the filter's weights; null forgets them.")


# Answers


class FilterInfo(BaseModel):
    name: str
    config: Config
    position: int = Field(description="Samples taken so far.")
    pending: int = Field(description="Samples that `output` has taken and that await their errors.")
    epoch: str = Field(description="Changes whenever positions are reused.")
    latency: int = Field(description="Samples by which y and e lag.")
    x_channels: int = Field(description="Channels of x in a frame.")
    streaming: bool = Field(description="Whether a writer is attached.")
    keep: bool = Field(description="Whether the filter is stored.")


class Created(FilterInfo):
    new: bool = Field(description="False if the name already had a filter.")


class Listed(FilterInfo):
    state: State | Literal["unmonitored"] | None = Field(
        None, description="With `states`: the worst state of its outputs, or null if that is not yet known."
    )


class Page(BaseModel):
    filters: list[Listed]
    damaged: list[str] = Field(description="Names on this page whose stored description cannot be read.")
    next: str | None = Field(description="Pass this as `after` for the next page.")
    total: int


class Processed(BaseModel):
    y: JsonArray = None
    e: JsonArray = None
    position: int = Field(description="After the last sample.")
    pending: int
    epoch: str


class Weights(BaseModel):
    weights: JsonArray | None
    position: int


class EveryReport(BaseModel):
    reports: list[Report] = Field(description="One for each output, or for each channel of a bank.")
    position: int


class Health(BaseModel):
    status: Literal["ok"]


class Problem(BaseModel, extra="allow"):
    """An RFC 9457 problem document."""

    title: str
    status: int
    code: str = Field(json_schema_extra={"enum": [*CODES]})
    detail: str
    retryable: bool
