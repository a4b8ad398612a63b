"""The limits, as checks that refuse before any work is done."""

from momentap import wire
from momentap.config import Config
from momentap.wire import ServiceError
from momentap_service.settings import Limits

WORKSPACE = 8
"""A message takes about this many times its size while it is read, filtered and answered."""


def refusal(code: str, what: str, setting: str, limits: Limits) -> ServiceError:
    limit = getattr(limits, setting)
    return ServiceError(code, f"{what}; the limit is {limit:,} (MOMENTAP_{setting.upper()})", limit=limit)


def check_name(name: str, limits: Limits) -> None:
    if len(name) > limits.max_name_length:
        raise refusal("invalid_name", f"the name has {len(name)} characters", "max_name_length", limits)
    wire.check_name(name)


def check_config(config: Config, limits: Limits) -> None:
    weights = config.taps * config.inputs * config.d_channels
    if weights > limits.max_taps:
        raise refusal("filter_too_large", f"the filter has {weights:,} taps in all", "max_taps", limits)
    if 2 * config.nbytes > limits.max_memory_bytes:
        what = f"the filter, with the copy on which a change is made, needs {2 * config.nbytes:,} bytes"
        raise refusal("filter_too_large", what, "max_memory_bytes", limits)
    if config.work > limits.max_work:
        raise refusal("filter_too_large", f"one sample takes {config.work:,} multiply-adds", "max_work", limits)


def check_work(config: Config, samples: int, limits: Limits) -> None:
    if samples * config.work > limits.max_work:
        what = (
            f"send at most {limits.max_work // config.work:,} samples at a time: "
            f"these {samples:,} take {samples * config.work:,} multiply-adds"
        )
        raise refusal("too_much_work", what, "max_work", limits)
