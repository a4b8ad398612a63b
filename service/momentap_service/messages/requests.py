"""What HTTP calls and stream messages have in common: JSON samples and retunes."""

from typing import Any

import numpy as np

from momentap import wire
from momentap.config import Config
from momentap.errors import InputError
from momentap.pipeline import validation
from momentap.wire.blocks import Answer, Array, Block
from momentap.wire.events import Output, Retune, Samples, Update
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


def block(command: Samples | Output | Update, config: Config, adapt: bool) -> tuple[Block, tuple[int, ...]]:
    """The samples of a JSON request, and the shape of the signals in its answer. `adapt` is the default."""
    if isinstance(command, Output):
        validation.check_loop(config)
        x, shape = validation.arrange_x(config, wire.from_json(command.x, "x"))
        return Block("output", x, None), shape
    if isinstance(command, Update):
        e = validation.arrange_e(config, wire.from_json(command.e, "e"))
        return Block("update", None, e, _mask(command.adapt, adapt, e)), ()
    if config.x_channels and command.x is None:
        raise InputError("x is missing")
    if not config.x_channels and (command.x is None) == (command.d is None):  # Its signal may go by either name.
        raise InputError("this filter has no reference, and takes one signal: give d alone")
    given = (
        None if value is None else wire.from_json(value, name) for name, value in (("x", command.x), ("d", command.d))
    )
    x, d, shape = validation.arrange(config, *given)
    columns = d[:, 0] if config.d_channels == 1 else d
    return Block("process", x if config.x_channels else None, columns, _mask(command.adapt, adapt, d)), shape


def _mask(given: Any, default: bool, d: Array) -> bool | Array:
    if given is None or isinstance(given, bool):
        return default if given is None else given
    if not isinstance(given, list):
        raise InputError(f"adapt should be true or false, or a list with one for each sample, not {given!r:.40}")
    try:
        flags = np.asarray(given)
    except ValueError:
        raise InputError("the rows of adapt differ in length") from None
    return validation.mask(flags, *d.shape)


def answer(signals: Answer, shape: tuple[int, ...], output: wire.Output) -> dict[str, Any]:
    y, e = signals
    shown = {"y": y if output == "ye" or e is None else None, "e": e}
    return {name: long_json.to_json(each.reshape(shape)) for name, each in shown.items() if each is not None}


def changes(retune: Retune, config: Config, settings: Limits) -> dict[str, Any]:
    """The arguments for `Filter.retune`, checked against the limits."""
    parameters = dict(retune.rule)
    if parameters.pop("name", config.rule.name) != config.rule.name:
        raise InputError("a retune cannot change the rule: create another filter")
    limits.check_config(config.retuned(parameters), settings)
    return parameters
