import pytest
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    return Figure((5, 3.8), layout="constrained").subplots()
