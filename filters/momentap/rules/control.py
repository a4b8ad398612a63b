"""What step control tells a rule. `engine/control.py` keeps it up to date."""

from momentap.state import Record


class ControlState(Record):
    """The part of step control that is learnt, and so is stored."""

    #: The step times ‖u‖² to take when x explains d well.
    step: float
    #: To be added to ‖u‖². It is large while e is mostly something that x cannot explain.
    regularisation: float
    #: The rule learns from an error clipped to this |e|², so that a click moves the weights little.
    error_limit: float
    #: Scales y, and the weights as users see them. It fades to zero until x has been shown to explain d.
    output_gain: float
    #: Recent ‖u‖², blind to clicks.
    input_level: float
    #: The peak of `input_level`, held while x is too quiet to explain d.
    input_peak: float
    #: Samples of learning, weighted by how loud x was. It is wound back when the system moves.
    clock: float
    #: The power of e over the last hop or two.
    error_power: float
    #: Running powers of d, e and y, and the running ‖u‖².
    d_power: float
    e_power: float
    y_power: float
    u_power: float
    #: The power of e over that of y in the filter's better moments.
    usual_residual: float
    #: Like `error_power`, but slow to fall, to bridge the gaps in speech.
    error_envelope: float
    #: Near 1, and lower during double talk.
    trust: float
    #: Page's CUSUM of the log-likelihood ratio for y against no filter at all.
    evidence: float
    #: 1 once `evidence` has passed its threshold.
    proven: float
    #: 1 while the engine has its own proof of the weights. They are then neither faded nor cleared.
    verified: float
    #: Long sums over hops: of e·y, of its square, and of e².
    correlation: float
    correlation_square: float
    correlation_error: float


class StepControl(ControlState):
    """The safeguards of a filter that chooses its own step. With a step given, only the fields below mean anything."""

    #: Whether the filter chooses its own step.
    on: float
    #: Whether the monitor sets `step`, to hold a requested misadjustment.
    steered: float
    #: The number of weights.
    size: float
    #: The ‖u‖² below which x counts as silent.
    tiny: float
