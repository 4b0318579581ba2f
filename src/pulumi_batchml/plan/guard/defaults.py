"""What sends a team's jobs to the guard for their defaults, and the code that it runs on them."""

import base64
import bz2
import functools
import io
import tarfile
from collections.abc import Sequence

from pulumi_batchml.agent.job_reviews import REVIEWER, WAIT_SECONDS
from pulumi_batchml.core import cel
from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.jobs.kinds import JOB_KINDS
from pulumi_batchml.core.kube.objects import Manifest, manifest
from pulumi_batchml.core.kube.rbac import binding, role, rules_for
from pulumi_batchml.core.model import description, labels
from pulumi_batchml.core.schedulers.guard_needs import GuardNeeds
from pulumi_batchml.integrations import registry
from pulumi_batchml.plan.guard import reconciler
from pulumi_batchml.plan.guard.shipped_code import files_for
from pulumi_batchml.plan.guard.team_checks import MATCHES_TAINT

ARCHIVE = "defaults.tar.bz2"
PROBE_LABEL = "batchml.io/probe"

# What judging a job asks the integrations for.
_PARTS = (
    "release", "read", "kind", "products", "status", "install", "setup", "detect", "rules",
    "training", "federation",
)  # fmt: skip
_HAD_DEFAULTS = (
    f"oldObject != null && oldObject.metadata.?annotations[?'{labels.DEFAULTS}'].hasValue()"
)
_NOTES = (
    labels.DEFAULTS,
    labels.POOL,
    labels.PREEMPTIBLE,
    labels.TIME,
    labels.RESTART,
    labels.RETRIES,
)
_PODS = ("v1", "pods")
_IS_POD = "request.kind.kind == 'Pod'"
_SPEC_CHANGES = "oldObject == null || dyn(object).?spec != dyn(oldObject).?spec"


@functools.cache
def archive() -> str:
    """In base64. Unlike zlib, every bzip2 gives the same bytes, so no machine previews a change."""
    folders = (f"{registry.__package__}.{folder}" for folder in registry.FOLDERS)
    parts = [f"{folder}.{part}" for folder in folders for part in _PARTS]
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for path, text in files_for([REVIEWER, *parts]).items():
            member, content = tarfile.TarInfo(path), text.encode()
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return base64.b64encode(bz2.compress(packed.getvalue())).decode()


def rights() -> list[Manifest]:
    (reading,) = rules_for({"": ["configmaps"]}, ["get"])
    rules = [reading | {"resourceNames": [description.CONFIG_MAP]}]
    for api_version, plural in _templates(JOB_KINDS):
        rules += rules_for({api_version.partition("/")[0]: [plural]}, ["get"])
    own = role(labels.GUARD, rules)
    account = manifest("v1", "ServiceAccount", labels.GUARD, namespace=labels.SYSTEM_NAMESPACE)
    subject = {"kind": "ServiceAccount", **account["metadata"]}
    return [account, own, binding(labels.GUARD, own, [subject])]


def hooks(
    needs: GuardNeeds, kinds: Sequence[JobKind], gang_labels: Sequence[str], only_warns: bool
) -> dict[str, Manifest]:
    """By name, what each webhook does not share with the guard's others."""
    kinds = [*kinds, *(kind for kind in JOB_KINDS if kind.is_native)]
    jobs = [(kind.api_version, kind.plural) for kind in kinds]
    # The pods of a job that has its defaults, or will get them from its operator's own webhook.
    placed = [
        f"{cel.selected_pool('dyn(object).spec')} != '' && "
        f"dyn(object).spec.schedulerName == {cel.literal(needs.scheduler_name)} && "
        f"dyn(object).spec.?tolerations.orValue([]).exists(t, {MATCHES_TAINT})",
        *(f"object.metadata.?labels[?'{key}'].hasValue()" for key in gang_labels),
        cel.IS_DAEMONS_POD,
    ]
    is_placed = " || ".join(f"({one})" for one in placed)
    plain = {
        "no-defaults-yet": f"!({_HAD_DEFAULTS})",
        "changed": _SPEC_CHANGES,
        "no-placed-pod": f"!({_IS_POD}) || oldObject == null && !({is_placed})",
    }
    edit = {
        "has-defaults": _HAD_DEFAULTS,
        "changed": f"{_SPEC_CHANGES} || {_own_notes('object')} != {_own_notes('oldObject')}",
        "not-going": "!has(object.metadata.deletionTimestamp)",
        "not-the-reconciler": f"request.userInfo.username != '{reconciler.USER}'",
    }
    probe = {
        "namespaceSelector": {
            "matchLabels": {"kubernetes.io/metadata.name": labels.SYSTEM_NAMESPACE}
        },
        "objectSelector": {"matchLabels": {PROBE_LABEL: labels.DEFAULTS_HOOK}},
        "rules": [_rule(*_PODS, ["CREATE"])],
        "timeoutSeconds": WAIT_SECONDS,
    }
    # Unseen, a file that is applied again would take the defaults from a job that runs.
    closed = {} if only_warns else {"failurePolicy": "Fail"}
    return {
        "defaults": _in_teams([*jobs, *_templates(kinds)], ["CREATE", "UPDATE"], plain),
        "edits": _in_teams([one for one in jobs if one != _PODS], ["UPDATE"], edit) | closed,
        # Kubernetes lets no edit take a pod's away, and its scheduler must be able to lift a gate.
        "pod-edits": _in_teams([_PODS], ["UPDATE"], edit),
        "probe": probe,
    }


def _own_notes(obj: str) -> str:
    """The values of those annotations by which an author speaks to the platform."""
    keys = cel.literal(_NOTES)
    return f"{keys}.map(k, {obj}.metadata.?annotations[?k].orValue(''))"


def _templates(kinds: Sequence[JobKind]) -> list[tuple[str, str]]:
    held = filter(None, (kind.team_templates for kind in kinds))
    return [(api_version, plural) for api_version, _, plural in held]


def _in_teams(
    resources: Sequence[tuple[str, str]], operations: list[str], when: dict[str, str]
) -> Manifest:
    return {
        "namespaceSelector": {"matchExpressions": [{"key": labels.TEAM, "operator": "Exists"}]},
        "rules": [_rule(*resource, operations) for resource in resources],
        "matchConditions": [{"name": name, "expression": one} for name, one in when.items()],
        "timeoutSeconds": WAIT_SECONDS,
    }


def _rule(api_version: str, plural: str, operations: list[str]) -> Manifest:
    group, _, version = api_version.rpartition("/")
    return {
        "apiGroups": [group],
        "apiVersions": [version],
        "operations": operations,
        "resources": [plural],
    }
