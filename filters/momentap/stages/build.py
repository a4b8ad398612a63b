"""Which stages a filter has."""

from momentap.config import Config
from momentap.references import Mains, Past
from momentap.stages.base import Stage
from momentap.stages.dc import DCRemoval
from momentap.stages.reference.past import PastReference


def stages(config: Config, latency: int) -> dict[str, Stage]:
    """The stages, outermost first, under their names in a snapshot. `latency` is the engine's."""
    chosen: dict[str, Stage] = {}
    if isinstance(config.reference, Past):
        chosen["reference"] = PastReference(config, config.reference)
    if isinstance(config.reference, Mains):
        from momentap.stages.reference.mains import MainsReference  # Only on demand: SciPy is slow to import.

        chosen["reference"] = MainsReference(config, config.reference)
    if config.center:
        chosen["dc"] = DCRemoval(config, latency)
    if config.align:
        from momentap.stages.alignment.stage import Alignment  # Likewise.

        chosen["alignment"] = Alignment(config)
    return chosen
