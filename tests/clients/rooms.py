"""Two known rooms of 300 taps, and how far a measured response is from one."""

import numpy as np

from tests.filters.signals import db, response

ROOM, OTHER_ROOM = (0.5 * response(np.random.default_rng(seed), 300) for seed in (1, 2))


def misalignment(weights, room):
    """The error of all the weights in decibels, and the tap at which the room's response starts in them."""
    error = np.pad(np.asarray(weights, float), len(room))
    start = np.correlate(error, room).argmax()
    error[start : start + len(room)] -= room
    return db(error, room), start - len(room)
