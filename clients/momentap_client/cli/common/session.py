"""Where a command's filter comes from and where it runs: here, or on a service."""

import argparse
import secrets
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import momentap as mt
import momentap_client
from momentap.config import Config
from momentap.errors import InputError, MomentapError
from momentap.tuning.filtering import AnyFilter
from momentap.wire import ServiceError

_TIMEOUT = 120  # Seconds. A new service may have to compile the filter first.


def add_session_arguments(parser: argparse.ArgumentParser, results: argparse._ArgumentGroup) -> None:
    results.add_argument("--plot", metavar="FILE", type=Path, help="draw the signals, learning curve and response")
    results.add_argument("--json", action="store_true", help="print the final report alone on standard output")
    group = parser.add_argument_group("service", "A token is read from MOMENTAP_TOKEN.")
    group.add_argument("--server", metavar="URL", help="run the filter on this service")
    group.add_argument("--name", help="keep the filter there under this name, or go on with it if it exists")


def earlier_filter(args: argparse.Namespace, given: dict[str, Any], state: Path | None = None) -> "mt.Filter | None":
    """A local copy of the filter to go on with: the one in the file `state`, or the named one on the service."""
    if args.name is not None and not args.server:
        raise InputError("--name names a filter on a service, so it needs --server")
    remote = None if args.name is None else _fetch(args.server, args.name)
    if state is None:
        if remote:
            _check_same(remote.config, given, f"the filter {args.name!r}")
        return remote
    if remote:
        raise InputError(f"the service has a filter {args.name!r}, which --load-state would replace; give a new --name")
    try:
        saved = mt.Filter.restore(state.read_bytes())
    except InputError as error:
        raise InputError(f"{state}: {error}") from None
    if parameters := given.get("rule"):
        saved.retune(**parameters)
    _check_same(saved.config, given, str(state))
    return saved


def _fetch(server: str, name: str) -> "mt.Filter | None":
    try:
        with momentap_client.connect(server, name, timeout=_TIMEOUT) as remote:
            return remote.copy()
    except ServiceError as error:
        if error.code != "not_found":
            raise
        return None


def _check_same(config: Config, given: dict[str, Any], owner: str) -> None:
    fields = {key: value for key, value in given.items() if key in Config.model_fields and key != "rule"}
    if given.keys() - Config.model_fields.keys():  # A preset's own options show only in what they make.
        made = Config.parse({"rate": config.rate} | given)
        fields |= {"taps": made.taps, "reference": made.reference, "rule": made.rule}
    for model, wishes in ((config, fields), (config.rule, given.get("rule", {}))):
        for key, value in wishes.items():
            if (present := getattr(model, key, None)) != value:
                what = "rule" if key == "name" else key
                raise InputError(f"{owner} has {what} {present}, not {value}; leave that out, or start anew")


@contextmanager
def running_filter(args: argparse.Namespace, start: "Config | mt.Filter", upload: bool = False) -> Iterator[AnyFilter]:
    """A new filter, or an earlier one, which a service lacks if `upload`. One with no name is never stored."""
    if not args.server:
        yield mt.Filter.from_config(start) if isinstance(start, Config) else start
        return
    name = f"{args.command}-{secrets.token_hex(8)}" if args.name is None else args.name
    settings: dict[str, Any] = {}
    if isinstance(start, Config):
        settings = start.model_dump(mode="json")
    elif upload:
        settings = {"snapshot": start.snapshot()}
    with momentap_client.connect(args.server, name, timeout=_TIMEOUT, keep=args.name is not None, **settings) as remote:
        try:
            yield remote
        except BaseException:
            if args.name is None:
                with suppress(MomentapError):  # The first error is the one to tell.
                    remote.delete()
            raise
        if args.name is None:
            remote.delete()


@contextmanager
def on_signals(handler: Callable[[], object]) -> Iterator[None]:
    """Call `handler` for Ctrl-C, a kill or a closed terminal."""
    names = ("SIGINT", "SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # nohup ignores the hang-up on purpose.
    numbers = [n for n in numbers if n == signal.SIGINT or signal.getsignal(n) != signal.SIG_IGN]
    before = [signal.signal(number, lambda *_: handler()) for number in numbers]
    try:
        yield
    finally:
        for number, old in zip(numbers, before, strict=True):
            signal.signal(number, old)
