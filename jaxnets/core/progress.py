"""What a run tells its host while it trains."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Progress:
    """A snapshot of the whole population."""

    members: int
    finished: int
    diverged: int
    #: The epochs that the members still running have completed, on average.
    epoch: float
    #: Work done, and the most that can be left, in units of estimated cost. Stopping shrinks the latter.
    done: float
    left: float
