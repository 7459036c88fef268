"""Literal scorers, simulated callers and framework drivers, shared by the tests and by perf/."""
