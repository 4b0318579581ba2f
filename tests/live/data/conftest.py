import pytest


@pytest.fixture
def changes():
    return {
        "operators": ["training", "ray"],
        "pools": {"cpu": {"maxNodes": 3, "capacityTypes": ["on-demand", "spot"]}},
    }
