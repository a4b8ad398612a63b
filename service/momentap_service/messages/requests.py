"""What HTTP calls and stream messages have in common: JSON samples and retunes."""

from typing import Any

from momentap import wire
from momentap.config import Config
from momentap.errors import InputError
from momentap.wire.events import Retune, Samples
from momentap.wire.frames import Array
from momentap_service import limits
from momentap_service.messages import long_json
from momentap_service.settings import Limits

MAX_SETTINGS_BYTES = 1 << 16
"""A configuration or a retune. Real ones take a few hundred bytes."""
JSON_BYTES_A_VALUE = 8
"""Parsed, a value takes this much or more, however short its text."""
LIGHT_NANOSECONDS = 200_000
"""A frame that takes up to this long is filtered on the event loop."""
LIGHT_FILTER_BYTES = 16 << 20
"""Now and then a frame makes a filter pass over all its memory, which for a larger one takes over 5 ms."""


def light_samples(config: Config) -> int:
    """The most samples that may be filtered on the event loop."""
    if config.nbytes > LIGHT_FILTER_BYTES or config.constellation:  # Any symbol may set off an acquisition.
        return 0
    return int(LIGHT_NANOSECONDS // config.nanoseconds)


def parse_json(text: bytes, settings: Limits) -> dict[str, Any]:
    """Short text such as `0,0,0` swells when parsed, so it counts against the limit as a binary frame would."""
    if 2 * len(text) * JSON_BYTES_A_VALUE > settings.max_message_bytes:
        values = long_json.count(text, b",[{")
        if values * JSON_BYTES_A_VALUE > settings.max_message_bytes:
            what = f"about {values:,} JSON values count as {values * JSON_BYTES_A_VALUE:,} bytes"
            raise limits.refusal("too_large", what, "max_message_bytes", settings)
    return long_json.decode(text)


def signals(samples: Samples, config: Config) -> tuple[Array | None, Array]:
    """(x, d) of a JSON request. The one signal of a filter with no reference may go by either name."""
    if config.x_channels:
        if samples.x is None or samples.d is None:
            raise InputError(f"{'x' if samples.x is None else 'd'} is missing")
        return wire.from_json(samples.x, "x"), wire.from_json(samples.d, "d")
    if (samples.x is None) == (samples.d is None):
        raise InputError("this filter has no reference, and takes one signal: give d alone")
    return None, wire.from_json(samples.x if samples.d is None else samples.d, "d")


def answer(y: Array, e: Array, output: wire.Output) -> dict[str, Any]:
    return {"y": long_json.to_json(y), "e": long_json.to_json(e)} if output == "ye" else {"e": long_json.to_json(e)}


def changes(retune: Retune, config: Config, settings: Limits) -> dict[str, Any]:
    """The arguments for `Filter.retune`, checked against the limits."""
    parameters = dict(retune.rule)
    if parameters.pop("name", config.rule.name) != config.rule.name:
        raise InputError("a retune cannot change the rule: create another filter")
    limits.check_config(config.retuned(parameters), settings)
    return parameters
