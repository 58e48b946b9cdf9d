import numpy as np
import pytest
import torch


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(params=["cpu", "cuda-emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    return request.param


@pytest.fixture
def rows():
    """Eight rows of 500 logits, flat enough that seeds and history matter."""
    return np.random.default_rng(0).normal(0, 2, (8, 500)).astype(np.float32)
