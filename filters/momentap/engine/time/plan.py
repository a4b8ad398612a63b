"""The records that the compiled code of a time-domain engine shares."""

from momentap.state import Record


class Plan(Record):
    """The sizes of one engine, and the addresses of its arrays and routines."""

    taps: int
    inputs: int
    history: int
    stride: int
    #: Whether weight snapshots, ‖u‖², sliding overlaps and m are in use.
    monitored: int
    measuring: int
    sliding: int
    momentum: int
    #: The arrays of the sample buffer.
    origin: int
    frames: int
    d: int
    y: int
    e: int
    step: int
    weight_snapshots: int
    #: For each index of that buffer: y before the output gate, ‖u‖², and u·(previous u).
    raw_y: int
    energy: int
    overlap: int
    #: The rule's routine and its records: `StepControl`, `Sums`, and the rule's numbers.
    loop: int
    control: int
    sums: int
    numbers: int
    #: The taps that the loop holds, and its arrays. See `TimeEngine`.
    near: int
    padded: int
    mask: int
    w: int
    m: int
    pending: int
    #: The bytes that are zeroed to start over.
    learnt: int
    learnt_bytes: int
    #: A record of a subclass's own.
    own: int
    #: The length of a block of the far taps, or 0 if there are none, and their routine. See `far.py`.
    block: int
    far: int


class Sums(Record):
    """Sums over the newest regressor, which slide from sample to sample."""

    energy: float
    #: The peak of `energy` since it was last summed afresh.
    energy_peak: float
    #: The sum of the products of neighbours in u.
    overlap: float


#: The columns of an update that is still to be applied: s, β, κ, and whether the weights move at all.
GAIN, MOMENTUM, DECAY, MOVING = range(4)
UPDATE_COLUMNS = 4
