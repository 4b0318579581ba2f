import pytest


@pytest.fixture
def changes():
    """Ray and Spark share a stack, so that a sandbox changes once for both."""
    return {
        "operators": ["training", "ray", "spark"],
        "pools": {"cpu": {"maxNodes": 3, "capacityTypes": ["on-demand", "spot"]}},
    }
