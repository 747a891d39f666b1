"""Workers on a real GPU: what a fault costs, and which devices a result says that it used."""

import pytest

from support.workers import by_name, kinds, run

pytestmark = pytest.mark.gpu

FAULTS = """
    import cupy

    def stray_write():
        source = 'extern "C" __global__ void stray(long long at) { *(float*)at = 1; }'
        cupy.RawKernel(source, "stray")((1,), (1,), (cupy.int64(64),))

    def test_before():
        assert cupy.arange(4).sum() == 6

    def test_fault_that_is_raised():
        stray_write()
        cupy.cuda.Device().synchronize()

    def test_between():
        assert cupy.arange(4).sum() == 6

    def test_fault_that_is_never_waited_for():
        stray_write()

    def test_after():
        assert cupy.arange(4).sum() == 6
"""
USES = """
    import cupy, numpy

    def test_on_the_gpu():
        assert cupy.arange(4).sum() == 6

    def test_on_the_cpu():
        assert numpy.arange(4).sum() == 6
"""


def on_cuda(root, source):
    files = {"cases/test_suite.py": source}
    return by_name(run(root, files, stacks=("cupy",), devices=("cuda",)))


def test_an_illegal_access_costs_one_result(tmp_path):
    results = on_cuda(tmp_path, FAULTS)

    assert {name: kinds(result) for name, result in results.items()} == {
        "test_before": [],
        "test_fault_that_is_raised": ["crash"],
        "test_between": [],
        "test_fault_that_is_never_waited_for": ["crash"],
        "test_after": [],
    }
    assert "ILLEGAL_ADDRESS" in results["test_fault_that_is_raised"].findings[0].message


def test_a_test_that_stayed_on_the_cpu_does_not_claim_the_gpu(tmp_path):
    results = on_cuda(tmp_path, USES)

    assert "cuda" in results["test_on_the_gpu"].devices_used
    assert results["test_on_the_cpu"].devices_used is None
