"""The records that the compiled parts of the Newton engine share."""

from momentap.state import Record


class Newton(Record):
    """Sizes, and then addresses.

    Vectors lie like a regressor, and are filled up with zeros to `room` numbers. Gradients and steps are kept
    conjugated, which spares conjugating x.
    """

    size: int
    room: int
    #: The samples in a whole block, those in the window that the colour of x is measured on, and its model's order.
    block: int
    window: int
    order: int
    #: The fewest samples in an epoch of `trend.py`.
    epoch: int
    #: The weights, laid out like `Plan.w`, and the routine that updates them.
    weights: int
    update: int
    #: What is learnt: a `Progress`, the block's errors, and a vector each.
    progress: int
    errors: int
    gradient: int
    velocity: int
    #: For each input: the diagonal of the information matrix, and a long sum of its power.
    information: int
    level: int
    #: The first row of the information matrix, over its diagonal.
    colour: int
    #: Two `Trend` records, and their vectors.
    trends: int
    trend_vectors: int
    #: Constants and working memory.
    taper: int
    tapered: int
    power: int
    scale: int
    predictor: int
    factors: int
    scaled: int
    whitened: int
    edge: int
    step: int


class Progress(Record):
    """All zeros is a filter that knows nothing."""

    #: Sums over the samples since the last update that were not held: of 1, ‖u‖², |e|² and |d|².
    count: float
    energy: float
    error: float
    desired: float
    #: Samples learnt from.
    age: float
    #: The recent power of e.
    noise: float
    #: A long sum of the power of d, to go with `Newton.level`.
    desired_level: float
    #: The share of the information that is forgotten in a sample.
    forgetting: float
    #: The share by which the information may grow before it passes its recent peak.
    headroom: float
    #: The CUSUM that shows a sudden change.
    alarm: float
    #: The step with which LMS would have taken as much off the last block's error.
    step: float
