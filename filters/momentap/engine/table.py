"""Which engine runs which rule."""

from momentap.engine.base import Engine
from momentap.engine.frequency.kalman import KalmanEngine
from momentap.engine.frequency.pbfdaf import PBFDAFEngine
from momentap.engine.least_squares.engine import LeastSquaresEngine
from momentap.engine.switch import SwitchEngine
from momentap.engine.time.recursion import RecursionEngine
from momentap.engine.updates.affine_projection import AffineProjectionEngine
from momentap.engine.updates.block_lms import BlockLMSEngine
from momentap.engine.updates.proportionate import ProportionateEngine
from momentap.engine.updates.rls import RLSEngine
from momentap.engine.updates.signs import SignsEngine
from momentap.errors import InputError
from momentap.rules.affine_projection import AffineProjection
from momentap.rules.auto import Auto
from momentap.rules.base import Rule, SampleRule
from momentap.rules.block_lms import BlockLMS
from momentap.rules.ipnlms import IPNLMS
from momentap.rules.kalman import Kalman
from momentap.rules.least_squares import LeastSquares
from momentap.rules.pbfdaf import PBFDAF
from momentap.rules.rls import RLS
from momentap.rules.sign_data import SignData
from momentap.sizes import Sizes

_ENGINES: dict[type, type[Engine]] = {
    SampleRule: RecursionEngine,
    AffineProjection: AffineProjectionEngine,
    Auto: SwitchEngine,
    BlockLMS: BlockLMSEngine,
    IPNLMS: ProportionateEngine,
    Kalman: KalmanEngine,
    LeastSquares: LeastSquaresEngine,
    PBFDAF: PBFDAFEngine,
    RLS: RLSEngine,
    SignData: SignsEngine,
}


def engine_for(rule: Rule) -> type[Engine]:
    """The engine of the rule's class, or of the nearest base class that has one."""
    for kind in type(rule).__mro__:
        if kind in _ENGINES:
            return _ENGINES[kind]
    raise InputError(f"no engine runs {type(rule).__name__}: subclass SampleRule")


def history(rule: Rule, sizes: Sizes) -> int:
    """How many past samples of x the rule's engine reads."""
    return engine_for(rule).history(rule, sizes)
