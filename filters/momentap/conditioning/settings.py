"""How a filter with no x makes one from d."""

from typing import TYPE_CHECKING

from momentap.model import Settings

if TYPE_CHECKING:
    from momentap.conditioning.base import Stage
    from momentap.config import Config


class Reference(Settings):
    """A recipe for x."""

    def check(self, config: "Config") -> None:
        """Raise ValueError if the rest of the configuration does not suit it."""
        raise NotImplementedError

    def stage(self, config: "Config") -> "Stage":
        """Build the stage that turns (no columns, d) into (x, d)."""
        raise NotImplementedError
