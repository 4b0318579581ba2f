import itertools

from hypothesis import given
from hypothesis import strategies as st

from pulumi_batchml.analysis.packing import Batch, nodes_needed
from pulumi_batchml.kube.resources import exceeded, total

ROOM = {"cpu": 10, "memory": 10}

sizes = st.fixed_dictionaries({"cpu": st.integers(1, 10), "memory": st.integers(0, 10)})


def fewest_nodes(pods):
    for count in itertools.count(1):
        for choice in itertools.product(range(count), repeat=len(pods) - 1):
            homes = list(zip((0, *choice), pods, strict=True))
            loads = (total(pod for home, pod in homes if home == node) for node in range(count))
            if not any(exceeded(load, ROOM) for load in loads):
                return count
    return None


@given(sizes, st.integers(1, 5))
def test_equal_pods_pack_optimally(size, count):
    assert nodes_needed([Batch(size, count)], ROOM) == fewest_nodes([size] * count)


@given(st.lists(st.builds(Batch, sizes, st.integers(1, 2)), min_size=1, max_size=3))
def test_mixed_pods_never_get_fewer_nodes_than_they_need(batches):
    fewest = fewest_nodes([batch.size for batch in batches for _ in range(batch.count)])
    assert fewest <= nodes_needed(batches, ROOM) <= fewest + 1


def test_pod_larger_than_the_node_has_no_answer():
    assert nodes_needed([Batch({"gpu": 1}, 1)], ROOM) is None
