"""A pytest plugin for compute-sanitizer, which cannot see an overrun inside a pool's block."""

import pytest

WORD = 4  # an atomic update of a narrower element works on the aligned word that holds it


@pytest.fixture(autouse=True, scope="session")
def _each_array_in_its_own_allocation():
    from cupy import cuda

    with cuda.using_allocator(lambda size: cuda.MemoryPointer(cuda.Memory(size + -size % WORD), 0)):
        yield
