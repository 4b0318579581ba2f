import json

from pulumi_batchml.catalog.instance_types import CATALOG_FILE, catalog
from pulumi_batchml.catalog.offer import Disks, allocatable, neuron_devices
from pulumi_batchml.kube.quantity import GIB, MIB, UNIT
from pulumi_batchml.kube.resources import MEMORY, PODS, STORAGE, parse_resources
from tools.generate_catalog import catalog_text, moto_descriptions

# The catalog's source does not list these families.
ABSENT_FAMILIES = {"a1", "dl1", "g4ad"}

# The source gives these two network cards, and Karpenter counts only the first. Its table counts
# all interfaces on one. That changes the pods, and the 11 MiB that is reserved for each.
TWO_CARDS = {"i7ie.48xlarge", "i7ie.metal-48xl", "i8ge.48xlarge", "i8ge.metal-48xl"}

# The source has no number of interfaces for pods' own security groups.
NOT_MODELLED = {"vpc.amazonaws.com/pod-eni"}


def test_every_row_of_karpenters_table(upstream):
    lines = (upstream / "karpenter-instance-types.jsonl").read_text().splitlines()
    absent, different = set(), set()
    for row in map(json.loads, lines):
        if (machine := catalog().get(row["name"])) is None:
            absent.add(row["name"])
            continue
        assert machine.labels.items() <= row["labels"].items()
        assert ("karpenter.k8s.aws/instance-gpu-name" in row["labels"]) == bool(
            machine.gpu_memory_mib
        )

        ours = allocatable(machine, Disks()) | neuron_devices(machine)
        theirs = {
            k: v for k, v in parse_resources(row["allocatable"]).items() if k not in NOT_MODELLED
        }
        if ours != theirs:
            different.add(machine.name)
            more_pods = (theirs[PODS] - ours[PODS]) // UNIT
            explained = {PODS: theirs[PODS], MEMORY: ours[MEMORY] - 11 * MIB * more_pods}
            assert ours | explained == theirs

    assert (len(lines), len(absent)) == (1336, 12)
    assert {name.partition(".")[0] for name in absent} == ABSENT_FAMILIES
    assert different == TWO_CARDS


def test_catalog_is_what_its_script_generates():
    assert CATALOG_FILE.read_text() == catalog_text(moto_descriptions())


def test_scratch_space_is_local_nvme_where_there_is_any():
    disks = Disks(root=200 * GIB, use_nvme=True)
    assert allocatable(catalog()["p5.48xlarge"], disks)[STORAGE] == 27_360 * 10**9 * UNIT - GIB
    assert allocatable(catalog()["m6i.4xlarge"], disks)[STORAGE] == 179 * GIB
