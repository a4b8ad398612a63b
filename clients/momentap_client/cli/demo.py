"""`momentap demo`: three filters race on a simulated room, in a service that keeps nothing."""

import argparse
import math
import os
import sys
import tempfile
import threading
import time
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from momentap.errors import InputError, MomentapError
from momentap_client.cli.common.values import positive

if TYPE_CHECKING:
    from rich.console import Console

    from momentap_client.demo.race import Race

BLOCK_SECONDS = 0.1
BLOCKS_A_TABLE, BLOCKS_A_LINE = 5, 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seconds",
        type=positive,
        default=math.inf,
        metavar="N",
        help="end after N seconds of signal, with a summary (default: at Ctrl-C)",
    )
    parser.add_argument("--port", type=int, help="the dashboard's port (default: 8000, or a free one if that is taken)")
    parser.add_argument("--no-browser", action="store_true", help="do not open the dashboard, only print its address")
    parser.epilog = "The demo has a temporary store of its own, and leaves your stored filters alone."


def run(args: argparse.Namespace) -> int:
    from momentap_client.cli.common.session import on_signals
    from momentap_client.cli.common.summary import console
    from momentap_client.demo.race import ABOUT, Race

    def ask_to_stop() -> None:
        """The first signal ends the race between two blocks. A second does not wait."""
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    out, race, stop = console(), Race(), threading.Event()
    with on_signals(ask_to_stop), _service(race, args.port) as url:
        out.print(f"Dashboard: {url}/", style="bold", soft_wrap=True)
        out.print(f"{ABOUT} Ctrl-C ends the race.\n")
        if not args.no_browser:
            _open_browser(url)
        try:
            with out.status("Compiling the filters, which is slow only the first time"):
                race.start(url)
            _follow(race, args.seconds, stop, out)
        finally:
            race.stop()
    return 0


@contextmanager
def _service(race: "Race", port: int | None) -> Iterator[str]:
    from pydantic import ValidationError

    from momentap_client.demo.routes import router
    from momentap_service.server import running
    from momentap_service.settings import Settings

    with ExitStack() as stack:
        store = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="momentap-demo-"))) / "filters.db"

        def start(**chosen: Any) -> str:
            try:
                settings = Settings(host="127.0.0.1", store=str(store), tls_certificate=None, tls_key=None, **chosen)
            except ValidationError as error:
                raise InputError.from_validation(error) from None
            return stack.enter_context(running(settings, [router(race)]))

        try:
            url = start() if port is None else start(port=port)
        except MomentapError:
            if port is not None:
                raise
            url = start(port=0)
        yield url


def _open_browser(url: str) -> None:
    # With no display, webbrowser would start a text browser in this terminal.
    if sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()  # It may wait for the browser.


def _follow(race: "Race", seconds: float, stop: threading.Event, out: "Console") -> None:
    """Feed the race at the pace of real sound, show how it stands, and end with a summary."""
    from rich.live import Live

    from momentap_client.cli.common import standings
    from momentap_client.demo.room import RATE

    def reports() -> standings.Reports:
        return {racer.name: racer.report() for racer in race.racers}

    blocks, due = 0, time.monotonic()
    with Live(console=out, auto_refresh=False, transient=True) as live:
        while (blocks + 1e-6) * BLOCK_SECONDS < seconds and not stop.is_set():
            race.advance(round(BLOCK_SECONDS * RATE))
            blocks += 1
            if out.is_interactive and blocks % BLOCKS_A_TABLE == 1:
                live.update(standings.table(reports(), blocks * BLOCK_SECONDS), refresh=True)
            elif not out.is_interactive and blocks % BLOCKS_A_LINE == 0:
                out.print(standings.line(reports(), blocks * BLOCK_SECONDS), soft_wrap=True)
            # After a long pause, such as a laptop's sleep, the race carries on and does not catch up.
            due = max(due + BLOCK_SECONDS, time.monotonic() - 1)
            time.sleep(max(due - time.monotonic(), 0))
    out.print(standings.table(reports(), blocks * BLOCK_SECONDS))
