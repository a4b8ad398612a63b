"""Which stages a filter has."""

from momentap.config import Config
from momentap.references import Mains, Past
from momentap.stages.base import Stage
from momentap.stages.dc import DCRemoval
from momentap.stages.reference.past import PastReference
from momentap.stages.suppressor.stage import Suppressor


def stages(config: Config, latency: int) -> dict[str, Stage]:
    """The stages, outermost first, under their names in a snapshot. `latency` is the engine's."""
    chosen: dict[str, Stage] = {}
    if isinstance(config.reference, Past):
        chosen["reference"] = PastReference(config, config.reference)
    if isinstance(config.reference, Mains):
        from momentap.stages.reference.mains import MainsReference  # Only on demand: SciPy is slow to import.

        chosen["reference"] = MainsReference(config, config.reference)
    inner: dict[str, Stage] = {}
    if config.align:
        from momentap.stages.alignment.stage import Alignment  # Likewise.

        inner["alignment"] = alignment = Alignment(config)
    if config.suppress:
        inner = {"suppressor": Suppressor(config, alignment.lag if config.align else lambda: None)} | inner
    if config.center:
        chosen["dc"] = DCRemoval(config, latency + sum(stage.latency for stage in inner.values()))
    return chosen | inner
