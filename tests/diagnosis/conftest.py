import pytest

from tests.diagnosis.cluster import Cluster


@pytest.fixture
def cluster():
    return Cluster()
