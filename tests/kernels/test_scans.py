import numpy as np
import pytest

from abstain import kernels


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("classes", [2, 20, 21, 300])
def test_top_class_takes_the_lowest_of_tied_columns_and_marks_invalid_rows(dtype, classes):
    matrix = np.random.default_rng(0).integers(3, size=(1_200_000 // classes, classes)).astype(dtype)
    matrix[5, 0] = -np.inf
    expected = matrix.argmax(axis=1)
    matrix[0, -1], matrix[1, 0], matrix[-2, 1], matrix[-1] = np.nan, np.nan, np.inf, -np.inf
    expected[[0, 1, -2, -1]] = -1
    np.testing.assert_array_equal(kernels.top_class(matrix), expected)
    assert kernels.top_class(matrix[:0]).shape == (0,)


def test_has_negative():
    values = np.zeros((3, 200_000, 2), np.float32)
    values[0, 0] = np.nan, -0.0
    assert not kernels.has_negative(values)
    assert not kernels.has_negative(values[:, :0])
    values[-1, -1] = np.nan, -1e-30
    assert kernels.has_negative(values)


@pytest.mark.parametrize("row", [[0.9, 0.8, 0.1], [1.5, -0.5, 0], [np.inf, -np.inf, 1], [0, 0, 0]])
def test_the_first_improper_row_is_found_and_nan_is_passed_over(row):
    matrix = np.full((400_000, 3), 0.333)
    matrix[7] = np.nan, 5, 5
    assert kernels.first_improper_row(matrix, 1e-3, 0.02) == -1
    assert kernels.first_improper_row(matrix[:0], 1e-3, 0.02) == -1
    matrix[[300_000, 399_999]] = row
    assert kernels.first_improper_row(matrix, 1e-3, 0.02) == 300_000
