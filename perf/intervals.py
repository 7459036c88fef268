"""How often a rate's 95% interval covers the true rate, for simulated callers whose own rates differ."""

import numpy as np

from turnlab.core.bootstrap import Resampling, rate_interval

SAMPLES = 5000


def coverage(callers, rate, samples):
    """Each caller has nine holds on average, and a cutoff rate from a beta distribution around ``rate``."""
    rng, draws, covered = np.random.default_rng(0), Resampling().draws(callers), 0
    for _ in range(samples):
        holds = 1 + rng.poisson(8, callers)
        cutoffs = rng.binomial(holds, rng.beta(5 * rate, 5 * (1 - rate), callers))
        low, high = rate_interval(cutoffs, holds, draws, 0.95)
        covered += low <= rate <= high
    return covered


def main():
    for callers, rate in [(10, 0.2), (30, 0.05), (100, 0.02)]:
        covered = coverage(callers, rate, SAMPLES)
        print(f"{callers} callers, a rate of {rate:.0%}: covered in {covered:,} of {SAMPLES:,} samples")


if __name__ == "__main__":
    main()
