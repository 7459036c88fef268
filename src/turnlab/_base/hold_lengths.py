"""How long a hold can be, in seconds. The labels and the statistics of hidden holds must agree on it."""

#: A shorter silence is not recorded as a pause, unless a corpus has its own ``min_hold``.
MIN_HOLD = 0.2
#: The same speaker resuming later than this may be starting a new turn.
LONGEST_HOLD = 5.0
