"""The records that the compiled code of a time-domain engine shares."""

from momentap.state import Record


class Plan(Record):
    """The sizes of one engine, and the addresses of its arrays and routines."""

    taps: int
    inputs: int
    history: int
    stride: int
    #: Whether weight snapshots are taken, and whether the driver must work out ‖u‖².
    monitored: int
    measuring: int
    #: The arrays of the sample buffer.
    origin: int
    frames: int
    d: int
    y: int
    e: int
    step: int
    weight_snapshots: int
    #: For each index of that buffer: y before the output gate, and ‖u‖².
    raw_y: int
    energy: int
    #: The rule's routine and its records: `StepControl`, `Sums`, and the rule's numbers.
    loop: int
    #: The routine for the job GIVEN.
    loop_for_errors: int
    control: int
    sums: int
    numbers: int
    #: The taps that the loop holds, and its arrays. See `TimeEngine`.
    near: int
    padded: int
    w: int
    m: int
    #: The bytes that are zeroed to start over.
    learnt: int
    learnt_bytes: int
    #: A record of a subclass's own.
    own: int
    #: The indices that the driver was last asked to run.
    start: int
    stop: int
    #: A routine (plan, index, WEIGHTS, target) that writes the weights, if they are not simply `w`.
    unpack: int


class Sums(Record):
    """Sums over the newest regressor, which slide from sample to sample."""

    energy: float
    #: The peak of `energy` since it was last summed afresh.
    energy_peak: float
