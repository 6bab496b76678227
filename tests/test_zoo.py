"""The suite measures itself: it catches every wrong kernel, and flags no right one."""

import pytest
import zoo

pytestmark = pytest.mark.xdist_group("zoo")


@pytest.fixture(scope="module")
def rows():
    return zoo.rows_by_kernel()


def test_there_are_enough_kernels():
    assert len(zoo.WRONG) >= 60
    assert len(zoo.RIGHT) >= 30


@pytest.mark.parametrize("kernel", zoo.WRONG, ids=str)
def test_wrong_kernel_is_caught_by_its_numbers(rows, kernel):
    verdicts = {row.verdict for row in rows[kernel]}
    assert verdicts & {"wrong", "imprecise"}
    assert not verdicts & {"error", "crash", "timeout"}
    if kernel.backward or kernel.slope:
        assert not [row for row in rows[kernel] if row.is_discrepancy and row.kind == "value"]


@pytest.mark.parametrize("kernel", zoo.RIGHT, ids=str)
def test_right_kernel_is_not_flagged(rows, kernel):
    assert not [(row.case, row.detail) for row in rows[kernel] if row.is_discrepancy]
    judged = {row.kind for row in rows[kernel] if row.verdict in ("pass", "convention")}
    assert "value" in judged
    assert "gradient" in judged or not (kernel.backward or kernel.slope)
