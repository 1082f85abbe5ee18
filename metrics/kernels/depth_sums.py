"""Single passes over a frame. All maps are flat float32, and a pixel counts if `low < true < high`."""

import numpy as np
from numpy.typing import NDArray

from plumbench.metrics.kernels.compiling import kernel, summing_kernel

Map = NDArray[np.float32]
Sums = NDArray[np.float64]
_CHUNK = 1024  # stays in the first-level cache, and is short enough to add up in float32
_ZERO, _ONE, _INFINITY = np.float32(0), np.float32(1), np.float32(np.inf)
_LN2, _BITS_OF_ROOT_HALF = np.float32(np.log(2)), np.float32(np.sqrt(0.5)).view(np.int32)


@kernel
def count_not_finite(pred: Map, true: Map, low: np.float32, high: np.float32) -> int:
    count = 0
    for i in range(pred.size):
        count += (true[i] > low) & (true[i] < high) & (not abs(pred[i]) < _INFINITY)
    return count


@summing_kernel
def _take_logarithms(values: Map, scratch: Map) -> np.float32:
    """In place, to float32's precision, giving the sum of their sizes. numba's own log takes one value at a time."""
    bits, mantissa_bits = values.view(np.int32), scratch.view(np.int32)
    for i in range(values.size):  # as m 2^k, with m from 1 / sqrt(2) to sqrt(2)
        power = np.int32(np.int32(bits[i] - _BITS_OF_ROOT_HALF) >> 23)
        mantissa_bits[i] = np.int32(bits[i] - np.int32(power << 23))
        bits[i] = power
    for i in range(values.size):  # ln m = 2 artanh(s), whose series is short for so small an s
        s = (scratch[i] - _ONE) / (scratch[i] + _ONE)
        q = s * s
        series = np.float32(2) + q * (
            np.float32(2 / 3) + q * (np.float32(2 / 5) + q * (np.float32(2 / 7) + q * np.float32(2 / 9)))
        )
        scratch[i] = np.float32(bits[i]) * _LN2 + s * series
    total = _ZERO
    for i in range(values.size):
        values[i] = scratch[i]
        total += abs(scratch[i])
    return total


@summing_kernel
def _count(true: Map, start: np.float32, stop: np.float32) -> np.float32:
    count = _ZERO
    for i in range(true.size):
        count += _ONE if (true[i] >= start) & (true[i] < stop) else _ZERO
    return count


@summing_kernel
def _add_range(terms: Map, log_ratio: Map, start: np.float32, stop: np.float32, sums: Sums) -> None:
    true, relative, squared, close = terms[0], terms[1], terms[2], terms[3]
    count = total_relative = total_squared = total_close = _ZERO
    total_log = total_log_squared = 0.0  # float64, as SILog subtracts one from the other
    for i in range(log_ratio.size):
        weight = _ONE if (true[i] >= start) & (true[i] < stop) else _ZERO
        log = np.float64(weight * log_ratio[i])
        count += weight
        total_relative += weight * relative[i]
        total_squared += weight * squared[i]
        total_close += weight * close[i]
        total_log += log
        total_log_squared += log * log
    sums[0] += count
    sums[1] += total_relative
    sums[2] += total_squared
    sums[3] += total_close
    sums[4] += total_log
    sums[5] += total_log_squared


@summing_kernel
def _add_terms(pred: Map, true: Map, limits: Map, terms: Map, sums: Sums) -> None:
    low, high, floor, ceiling = limits[0], limits[1], limits[2], limits[3]
    kept, relative, squared, close, ratio = terms[0], terms[1], terms[2], terms[3], terms[4]
    close2 = close3 = squared_relative = inverse_squared = not_finite = not_positive = _ZERO
    for i in range(pred.size):
        valid = (true[i] > low) & (true[i] < high)
        p = min(max(pred[i], floor), ceiling) if valid else _ONE
        g = true[i] if valid else _ONE
        weight = _ONE if valid else _ZERO
        not_finite += _ZERO if abs(pred[i]) < _INFINITY else weight
        not_positive += weight if pred[i] <= _ZERO else _ZERO
        error, factor = abs(p - g), max(p, g) / min(p, g)
        kept[i], relative[i], squared[i], ratio[i] = g if valid else -_ONE, error / g, error * error, p / g
        close[i] = _ONE if factor < np.float32(1.25) else _ZERO
        close2 += weight if factor < np.float32(1.25**2) else _ZERO
        close3 += weight if factor < np.float32(1.25**3) else _ZERO
        squared_relative += error * (error / g)
        inverse_error = error / (p * g)
        inverse_squared += inverse_error * inverse_error
    sums[6] += close2
    sums[7] += close3
    sums[8] += squared_relative
    sums[9] += _take_logarithms(ratio[: pred.size], terms[5])
    sums[10] += inverse_squared
    sums[11] += not_finite
    sums[12] += not_positive


@kernel
def error_sums(pred: Map, true: Map, limits: Map, edges: Map) -> Sums:
    """The fields of `DepthSums`: row 0 for all scored pixels, then the first six for each range between `edges`."""
    sums = np.zeros((edges.size, 13))
    terms = np.empty((6, _CHUNK), np.float32)
    for start in range(0, pred.size, _CHUNK):
        _add_terms(pred[start : start + _CHUNK], true[start : start + _CHUNK], limits, terms, sums[0])
        logs = terms[4, : min(_CHUNK, pred.size - start)]
        outside = _count(terms[0, : logs.size], _ZERO, _INFINITY)
        for k in range(1, edges.size):
            count = _count(terms[0, : logs.size], edges[k - 1], edges[k])
            if count > 0:  # most chunks lack most ranges
                outside -= count
                _add_range(terms, logs, edges[k - 1], edges[k], sums[k])
        if outside > 0:
            _add_range(terms, logs, _ZERO, edges[0], sums[0])
            _add_range(terms, logs, edges[-1], _INFINITY, sums[0])
    for k in range(1, edges.size):
        for field in range(6):
            sums[0, field] += sums[k, field]
    return sums


@summing_kernel
def moments(pred: Map, target: Map, true: Map, low: np.float32, high: np.float32) -> Sums:
    """Of the scored pixels: the count, both means, and the centred sums pp, pt and tt."""
    first = 0
    while first < true.size and not low < true[first] < high:
        first += 1
    if first == true.size:
        return np.zeros(6)
    # Sums are taken from one pixel's values, so a large offset loses no digits and a constant map gives exactly 0.
    p0, t0 = np.float64(pred[first]), np.float64(target[first])
    count = sum_p = sum_t = sum_pp = sum_pt = sum_tt = 0.0
    for i in range(true.size):
        valid = (true[i] > low) & (true[i] < high)
        p, t = pred[i] - p0, target[i] - t0
        p, t = (p if valid else 0.0), (t if valid else 0.0)
        count += 1.0 if valid else 0.0
        sum_p += p
        sum_t += t
        sum_pp += p * p
        sum_pt += p * t
        sum_tt += t * t
    mean_p, mean_t = sum_p / count, sum_t / count
    return np.array(
        [count, p0 + mean_p, t0 + mean_t, sum_pp - sum_p * mean_p, sum_pt - sum_p * mean_t, sum_tt - sum_t * mean_t]
    )
