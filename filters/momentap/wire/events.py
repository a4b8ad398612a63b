"""The stream's text messages as frozen records: commands from the client, and events from the server."""

from typing import Annotated, Any, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, StrictBool, StrictInt

from momentap.errors import InputError
from momentap.model import Settings
from momentap.wire.arrays import JsonArray, JsonMask
from momentap.wire.messages import encode

MAX_POSITION = 2**62
"""In samples. It leaves room to count on in a signed 64-bit integer."""
Label = Annotated[str, Field(pattern="^[A-Za-z0-9_-]{1,64}$")]
Position = Annotated[StrictInt, Field(ge=0, le=MAX_POSITION)]


class Command(Settings):
    """From the client. An unknown field is refused."""


class Signals(Command):
    position: Position | None = Field(None, description="That of the first sample; makes a retry safe.")
    epoch: Label | None = Field(None, description="Refuse unless the filter is in this epoch.")


_X = "The reference: numbers, or rows of one number for each input."
_ADAPT = "False holds the weights. A list has a value for each sample."


class Samples(Signals):
    x: JsonArray = Field(None, description=_X)
    d: JsonArray = Field(None, description="The signal to match.")
    adapt: JsonMask = Field(None, description=_ADAPT)


class Output(Signals):
    x: JsonArray = Field(description=_X)


class Update(Signals):
    e: JsonArray = Field(description="The errors of the oldest samples that await theirs.")
    adapt: JsonMask = Field(None, description=_ADAPT)


class Tag(Command):
    on: StrictBool


class Adapt(Command):
    on: StrictBool = Field(validation_alias=AliasChoices("on", "adapt"))


class Retune(Command):
    rule: dict[str, Any]

    @classmethod
    def parse(cls, fields: Any) -> Self:
        """The rule's new parameters come bare, or under "rule"."""
        return cls(rule=fields["rule"] if len(fields) == 1 and isinstance(fields.get("rule"), dict) else fields)


class Reset(Command):
    new_epoch: Label | None = None


class Save(Command): ...


class Continue(Command): ...


class Ack(Command):
    position: Position


class Event(BaseModel):
    """From the server. Each declares the fields that clients act on and keeps the rest, so a server may add some."""

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)


class Hello(Event):
    position: int
    pending: int = 0
    updated: int = 0
    config: dict[str, Any]
    limits: dict[str, int]


class Result(Event):
    request: str
    position: int
    updated: int = 0
    config: dict[str, Any] | None = None


class Error(Event):
    status: int
    code: str
    retryable: bool
    fatal: bool = False


class Saved(Event):
    position: int
    epoch: str
    clipped: int


class Report(Event):
    clipped: int


class Retuned(Event):
    position: int
    config: dict[str, Any]


class StoreWarning(Event):
    detail: str


class Confirm(Event):
    position: int


COMMANDS: dict[str, type[Command]] = {"process": Samples}
COMMANDS |= {kind.__name__.lower(): kind for kind in (Output, Update, Tag, Adapt, Retune, Reset, Save, Continue, Ack)}
EVENTS: dict[str, type[Event]] = {"warning": StoreWarning}
EVENTS |= {kind.__name__.lower(): kind for kind in (Hello, Result, Error, Saved, Report, Retuned, Confirm)}
TYPES = {kind: name for name, kind in (COMMANDS | EVENTS).items()}


def to_fields(message: Command | Event) -> dict[str, Any]:
    """The members of a message's JSON object. Fields that were not given are left out."""
    given = message.model_fields_set
    return {"type": TYPES[type(message)], **{key: value for key, value in message if key in given}}


def write(message: Command | Event) -> bytes:
    return encode(to_fields(message))


def read_command(fields: dict[str, Any]) -> Command:
    if not isinstance(name := fields.get("type"), str) or name not in COMMANDS:
        *others, last = COMMANDS
        raise InputError(f'"type" must be {", ".join(others)} or {last}')
    return COMMANDS[name].parse({key: value for key, value in fields.items() if key != "type"})


def read_event(fields: dict[str, Any]) -> Event | None:
    """None for a type that this release does not know, which a client skips."""
    return EVENTS[fields["type"]].model_validate(fields) if fields["type"] in EVENTS else None
