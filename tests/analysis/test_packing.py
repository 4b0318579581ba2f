"""The fit analysis against brute force, on pools of small invented machines."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import clusters as c
from tests.support.clusters import GPU, TYPE

CPU = "cpu"

shapes = st.tuples(st.sampled_from([2, 4, 6, 8]), st.integers(0, 4))
pools = st.lists(
    st.tuples(
        st.lists(shapes, min_size=1, max_size=2, unique=True),
        st.dictionaries(st.sampled_from([CPU, GPU, "nodes"]), st.integers(0, 14), max_size=2),
        st.booleans(),
    ),
    min_size=1,
    max_size=2,
)
roles = st.lists(
    st.fixed_dictionaries(
        {
            "pods": st.integers(1, 2),
            CPU: st.integers(1, 4),
            GPU: st.integers(0, 2),
            "pool": st.sampled_from([None, None, 0, 1]),
            "tolerates": st.sampled_from([True, True, False]),
            "port": st.sampled_from([None, None, 80]),
        }
    ),
    min_size=1,
    max_size=3,
)


def node_pool(number, machines, limits, is_tainted):
    types = [
        {
            "name": f"x{cpus}.g{gpus}",
            "arch": "amd64",
            "vcpus": cpus,
            "gpus": gpus,
            "memory_mib": 65536,
            "max_pods": 99,
        }
        for cpus, gpus in machines
    ]
    node = {"requirements": [c.one_of(TYPE, *(one["name"] for one in types))]}
    made = c.pool(f"p{number}", node=node | ({} if is_tainted else {"taints": None}))
    made["metadata"]["annotations"] = {"batchml.io/instance-types": json.dumps(types)}
    return c.edited(made, "spec.limits", limits)


def job(listed):
    tasks = [
        {
            "name": f"role{number}",
            "replicas": role["pods"],
            "template": c.pod(
                {CPU: role[CPU], GPU: role[GPU]},
                nodeSelector=None if role["pool"] is None else {"pool": f"p{role['pool']}"},
                tolerations=c.TOLERATIONS if role["tolerates"] else None,
                container={"ports": [{"hostPort": role["port"]}]} if role["port"] else None,
            ),
        }
        for number, role in enumerate(listed)
    ]
    return c.vcjob(tasks=tasks, queue="default")


def partitions(items):
    if not items:
        yield []
        return
    first, *rest = items
    for groups in partitions(rest):
        yield [[first], *groups]
        for index in range(len(groups)):
            yield [*groups[:index], [first, *groups[index]], *groups[index + 1 :]]


def holds(pods, number, machine, is_tainted):
    cpus, gpus = machine
    return (
        all(pod["pool"] in (None, number) and (pod["tolerates"] or not is_tainted) for pod in pods)
        and sum(pod[CPU] for pod in pods) < cpus  # The system takes a part of one.
        and sum(pod[GPU] for pod in pods) <= gpus
        and sum(bool(pod["port"]) for pod in pods) <= 1
    )


def is_affordable(nodes, all_pools):
    for number, (_, limits, _) in enumerate(all_pools):
        own = [machine for owner, machine in nodes if owner == number]
        used = {CPU: sum(m[0] for m in own), GPU: sum(m[1] for m in own), "nodes": len(own)}
        if any(used[name] > limit for name, limit in limits.items()):
            return False
    return True


def fewest_nodes(all_pools, listed):
    """Over every way to group the pods and to give each group a machine. None if there is none."""
    counts = []
    for groups in partitions([role for role in listed for _ in range(role["pods"])]):
        options = [
            [
                (number, machine)
                for number, (machines, _, is_tainted) in enumerate(all_pools)
                for machine in machines
                if holds(pods, number, machine, is_tainted)
            ]
            for pods in groups
        ]
        if any(is_affordable(nodes, all_pools) for nodes in itertools.product(*options)):
            counts.append(len(groups))
    return min(counts, default=None)


def fit_of(all_pools, listed):
    objects = [node_pool(number, *one) for number, one in enumerate(all_pools)]
    (fit,) = c.snapshot_of([*objects, job(listed)]).fits
    return fit


@settings(max_examples=600)
@given(pools, roles)
def test_cannot_fit_exactly_when_brute_force_finds_no_way(all_pools, listed):
    fit = fit_of(all_pools, listed)
    cannot = fit.launches is None or fit.is_within_limits is False
    assert cannot == (fewest_nodes(all_pools, listed) is None)


@settings(max_examples=300)
@given(shapes, roles)
def test_node_count_is_never_too_low_and_is_exact_for_equal_pods(machine, listed):
    all_pools = [([machine], {}, False)]
    listed = [role | {"pool": None} for role in listed]
    nodes, fewest = fit_of(all_pools, listed).nodes, fewest_nodes(all_pools, listed)
    assert (nodes is None) == (fewest is None)
    if nodes:
        assert (
            fewest
            <= nodes["p0"]
            <= (fewest if len(listed) == 1 else sum(r["pods"] for r in listed))
        )


def role(pods, cpus, gpus=0):
    return {"pods": pods, CPU: cpus, GPU: gpus, "pool": 0, "tolerates": True, "port": None}


def test_undecided_where_only_a_better_packing_than_first_fit_would_do():
    # First fit puts the two 3s together, and the four 2s then need two more nodes.
    all_pools, listed = [([(8, 0)], {"nodes": 2}, False)], [role(2, 3), role(4, 2)]
    assert fewest_nodes(all_pools, listed) == 2
    assert fit_of(all_pools, listed).is_within_limits is None


@pytest.mark.parametrize(("limit", "expected"), [(100_000, True), (99_999, False)])
def test_huge_gangs_are_decided_without_search(limit, expected):
    all_pools = [([(8, 4), (6, 4)], {GPU: limit * 4}, False)]
    assert fit_of(all_pools, [role(1, 5, 4), role(99_999, 4, 4)]).is_within_limits is expected
