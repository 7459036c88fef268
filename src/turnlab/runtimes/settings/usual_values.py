"""The values of each kind of option that a sweep tries, unless it is given others."""

VAD_THRESHOLDS = (0.3, 0.5, 0.7)
_SHORT_DELAYS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
DELAYS = (*_SHORT_DELAYS, 1.2, 1.4, 1.6, 1.8, 2.0, 2.25, 2.5, 2.75, 3.0, 3.5, 4.0, 5.0)
MODEL_DELAYS = (0.3, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0, 5.0)
TIMEOUTS = (1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0)
MODEL_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9, 0.97)
MIN_DURATIONS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.25, 1.5, 2.0)
MIN_WORDS = (0, 1, 2, 3, 4, 5)
