"""Settings under which Spark's dynamic allocation does not work."""

import re
from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault, gangs_of
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig, spell
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.kinds.spark.memory import is_true, setting
from pulumi_batchml.integrations.kinds.spark.read import SPARK
from pulumi_batchml.integrations.kinds.spark.release import SPARK_RELEASE

_SECTION = ("spec", "dynamicAllocation")
_PREFIX = "spark.dynamicAllocation"
_TRACKS_BY_DEFAULT = (3, 4)


@rule("spark-allocation-can-scale", ERROR, gangs_of(SPARK), SPARK_RELEASE)
def can_scale(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """Dynamic allocation is off unless it is enabled, whatever its bounds. The driver exits if its
    maximum is 0 or below its minimum, or if nothing keeps shuffle data. The last is a warning,
    since the image may have settings of its own.

    Fix: enable it, with shuffle tracking and a maxExecutors above minExecutors.
    """
    job, executors = gang.entry.value, gang.roles[-1].replicas
    (is_on, switch), (most, path), (fewest, _path) = (
        setting(job, (*_SECTION, key), f"{_PREFIX}.{key}")
        for key in ("enabled", "maxExecutors", "minExecutors")
    )
    most, fewest = _count(most), _count(fewest) or 0
    if not is_true(is_on):
        if is_on is None and most is not None and most > executors:
            switch = (*_SECTION, "enabled") if path[:2] == _SECTION else switch
            problem = (
                f"has a maxExecutors of {most} without dynamic allocation, so it stays at "
                f"{executors}"
            )
            yield gang_fault(gang, problem, f"set {spell(switch)} to true", path, severity=WARNING)
    elif most is not None and most < max(fewest, 1):
        problem = f"needs at least {max(fewest, 1)} executors and may have {most}, so it will fail"
        yield gang_fault(gang, problem, f"raise {spell(path)} to {max(fewest, 1) + 1}", path)
    elif untracked := _untracked(job):
        problem = (
            "has dynamic allocation with nothing that keeps shuffle data, so its driver will exit"
        )
        fix = f"set {spell(untracked)} to true"
        yield gang_fault(gang, problem, fix, untracked, severity=WARNING)
    elif most == fewest and not snapshot.queues:  # Our prepare caps a job at its quota.
        problem = f"has dynamic allocation from {fewest} to {most} executors, so it never scales"
        yield gang_fault(gang, problem, f"raise {spell(path)}", path, severity=WARNING)


def _untracked(job: Manifest) -> KeyPath | None:
    """Where to turn shuffle tracking on, if it is off and needed."""
    field: KeyPath = (*_SECTION, "shuffleTrackingEnabled")
    if dig(job, *_SECTION, "enabled"):  # The operator then turns it on, over any property.
        is_on, path = known(dig(job, *field)) is not False, field
    else:
        value, path = setting(job, None, f"{_PREFIX}.shuffleTracking.enabled")
        found = re.match(r"(\d{1,3})\.(\d{1,3})", str(dig(job, "spec", "sparkVersion")))
        is_default = not found or (int(found[1]), int(found[2])) >= _TRACKS_BY_DEFAULT
        is_on = is_default if value is None else is_true(value)
    conf = dig(job, "spec", "sparkConf") or {}
    switches = ("spark.shuffle.service.enabled", "spark.storage.decommission.shuffleBlocks.enabled")
    plugins = ("spark.shuffle.manager", "spark.shuffle.sort.io.plugin.class")
    is_kept = any(is_true(conf.get(key)) for key in switches) or any(map(conf.get, plugins))
    return None if is_on or is_kept else path


def _count(value: object) -> int | None:
    return int(text) if re.fullmatch(r"\d{1,10}", text := str(value)) else None
