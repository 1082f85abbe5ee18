import numpy as np
import pytest

from plumbench.contracts.metric import add_up


@pytest.mark.parametrize(
    ("parts", "total"),
    [
        ([(True, True), (False, True), (False, True)], [1, 3]),
        ([np.uint8([100])] * 3, [300]),
        ([np.int32(2**31 - 1)] * 2, 2**32 - 2),
        ([np.float16(2048), np.float16(1)], 2049),
        ([np.float32(2**24), np.float32(1)], 2**24 + 1),
        ([True, 0.5], 1.5),
    ],
)
def test_counts_of_any_type_add_up(parts, total):
    assert add_up(parts).tolist() == total
