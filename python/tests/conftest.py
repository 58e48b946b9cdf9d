import numpy as np
import pytest


@pytest.fixture
def rows():
    """Eight rows of 500 logits, flat enough that seeds and history matter."""
    return np.random.default_rng(0).normal(0, 2, (8, 500)).astype(np.float32)
