"""Simulations of the coverage of confidence intervals. Run this file to print the tables of docs/statistics.md."""

import math

import numpy as np

from lookaway.stats import mean_interval

UNIT_BOUNDS = (0, 1)


def create_mixture(centre, standard_deviation, outlier, outlier_fraction=0.05):
    """Return a sampler and the mean of a uniform distribution around `centre` with rare values at `outlier`."""

    def draw_sample(rng, sample_size):
        values = centre + standard_deviation * math.sqrt(3) * rng.uniform(-1, 1, sample_size)
        return np.where(rng.random(sample_size) < outlier_fraction, outlier, values)

    return draw_sample, centre + outlier_fraction * (outlier - centre)


def create_normal(centre, standard_deviation):
    """Return a sampler and the mean of a normal distribution."""
    return lambda rng, sample_size: rng.normal(centre, standard_deviation, sample_size), centre


# Each distribution is a sampler, its mean and its bounds.
SKEWED_DISTRIBUTIONS = {
    "0.02, with 1 in 20 at 1": (*create_mixture(0.02, 0.01, 1), UNIT_BOUNDS),
    "0.9, with 1 in 20 at 0": (*create_mixture(0.9, 0.05, 0), UNIT_BOUNDS),
    "0.5, with 1 in 20 at 0": (*create_mixture(0.5, 0.04, 0), UNIT_BOUNDS),
    "0.95, with 1 in 10 at 0": (*create_mixture(0.95, 0.02, 0, 0.1), UNIT_BOUNDS),
    "0.95, with 1 in 50 at 0": (*create_mixture(0.95, 0.02, 0, 0.02), UNIT_BOUNDS),
    "Beta(0.2, 2)": (lambda rng, sample_size: rng.beta(0.2, 2, sample_size), 0.2 / 2.2, UNIT_BOUNDS),
    "0.02, with 1 in 20 at 1, no upper bound": (*create_mixture(0.02, 0.01, 1), (0, None)),
    "log-normal, no upper bound": (lambda rng, sample_size: rng.lognormal(0, 1, sample_size), math.exp(0.5), (0, None)),
}
NORMAL_DISTRIBUTIONS = {
    "normal, 0.5 ± 0.1": (*create_normal(0.5, 0.1), UNIT_BOUNDS),
    "normal, 0.7 ± 0.1": (*create_normal(0.7, 0.1), UNIT_BOUNDS),
    "normal, 0.5 ± 0.15": (*create_normal(0.5, 0.15), UNIT_BOUNDS),
    "normal, unbounded": (*create_normal(0, 1), (None, None)),
}


def simulate_coverage(distribution, sample_size, design="independent", trial_count=2000):
    """Return the fraction of intervals that contain the true mean, or None if no trial produces an interval.

    In the `clustered` design each of the `sample_size` values is shared by one to five cases. In the `macro` design the
    values form three groups, with 50%, 25% and 25% of the values.
    """
    draw_sample, mean, bounds = distribution
    rng, contains_mean = np.random.default_rng(0), []
    for _ in range(trial_count):
        values, clusters = draw_sample(rng, sample_size), None
        if design == "clustered":
            clusters = np.repeat(np.arange(sample_size), rng.integers(1, 6, sample_size))
            values = values[clusters]
        groups = np.split(values, [sample_size // 2, 3 * sample_size // 4]) if design == "macro" else [values]
        if interval := mean_interval(*groups, bounds=bounds, clusters=clusters):
            contains_mean.append(interval[0] <= mean <= interval[1])
    return float(np.mean(contains_mean)) if contains_mean else None


if __name__ == "__main__":
    columns = [(sample_size, "independent") for sample_size in (8, 24, 60, 100, 225)]
    columns += [(sample_size, design) for design in ("clustered", "macro") for sample_size in (8, 24, 100)]
    print("| Scores |", " | ".join(f"{sample_size} {design}" for sample_size, design in columns), "|")
    for name, distribution in (SKEWED_DISTRIBUTIONS | NORMAL_DISTRIBUTIONS).items():
        coverages = (simulate_coverage(distribution, *column) for column in columns)
        print(f"| {name} |", " | ".join("none" if value is None else f"{100 * value:.1f}" for value in coverages), "|")
