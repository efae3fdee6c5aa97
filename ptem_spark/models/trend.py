"""Whether a chain's log joint still moves."""

import math

import numpy as np

from ptem_spark.common.arrays import Array

MAX_TREND = 2.0


def detrended(series: Array) -> Array:
    """Draws (along the first axis) less their straight line."""
    places = np.arange(len(series)) - (len(series) - 1) / 2
    centred = series - series.mean(axis=0)
    slope = np.einsum("d,d...->...", places, centred) / max((places**2).sum(), 1e-300)
    return np.asarray(centred - np.multiply.outer(places, slope))


def trend_of(series: Array, least_noise: float = 0.0) -> float:
    """The change between the series' halves, in deviations of its noise."""
    if len(series) < 4:
        return math.inf
    half, rounding = len(series) // 2, 1e-12 * abs(series[0]) + 1e-300
    change = (series[-half:] - series[:half]).mean()
    return float(abs(change) / max(detrended(series).std(ddof=2) + rounding, least_noise))
