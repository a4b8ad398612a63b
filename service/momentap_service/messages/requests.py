"""What HTTP calls and stream messages have in common: JSON samples and retunes."""

from typing import Any

from momentap import wire
from momentap.config import Config
from momentap.errors import InputError
from momentap_service import limits
from momentap_service.live.replay import Array
from momentap_service.live.slot import Slot
from momentap_service.messages import long_json
from momentap_service.messages.schemas import Samples
from momentap_service.settings import Limits

MAX_SETTINGS_BYTES = 1 << 16
"""A configuration or a retune. Real ones take a few hundred bytes."""

LIGHT_WORK = 2_000_000
"""Up to this many multiply-adds, about 0.2 ms, a frame is filtered on the event loop."""
SAMPLE_OVERHEAD = 200
"""What a sample costs besides its taps, in multiply-adds."""


def light_samples(config: Config) -> int:
    return LIGHT_WORK // (config.work + SAMPLE_OVERHEAD * config.outputs)


def parse_json(text: bytes, settings: Limits) -> dict[str, Any]:
    limits.check_json(text, settings)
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


async def retune(slot: Slot, message: dict[str, Any], settings: Limits) -> int:
    """Retune durably, and return the position. The arguments come bare, or under "rule"."""
    nested, rule = message.get("rule"), slot.state.config["rule"]["name"]
    changes = dict(nested if isinstance(nested, dict) and len(message) == 1 else message)
    if changes.pop("name", rule) != rule:
        raise InputError("a retune cannot change the rule: create another filter")
    limits.check_config(slot.state.filter.config.retuned(changes), settings)
    attended = slot.writer is not None and slot.writer.session is not None
    return await slot.change(lambda draft: draft.retune(changes, attended))
