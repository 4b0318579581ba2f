"""Joining a cluster: an account for Karmada there, and its registration on the control plane."""

from collections.abc import Iterable, Sequence

from pulumi_batchml.core.cel import Check, Targets, job_targets, literal, policy
from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.kube.objects import Manifest, manifest
from pulumi_batchml.core.kube.rbac import READ_VERBS, WRITE_VERBS, binding, role, rules_for
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.late import Ref
from pulumi_batchml.core.model.plan import UNKNOWN_TEXT, Stages
from pulumi_batchml.integrations.karmada.chart import NAMESPACE
from pulumi_batchml.spec.federation import MemberSpec

ACCOUNT = "batchml-karmada"

TOKEN = Ref("the token of Karmada's account", "")
AUTHORITY = Ref("the member's certificate authority", "")
SERVER = Ref("the member's API server", f"https://{UNKNOWN_TEXT}")

_MANAGED = "karmada.io/managed"
_DEPENDENCIES = ["configmaps", "secrets", "persistentvolumeclaims", "serviceaccounts"]


def carried(kinds: Sequence[JobKind]) -> Targets:
    """Jobs, and what they can mount."""
    return {"": _DEPENDENCIES, **job_targets(kinds)}


def render_access(kinds: Sequence[JobKind], teams: Iterable[str]) -> Stages:
    """Karmada's caches span the cluster, but it writes only in the teams' namespaces."""
    sized = rules_for({"": ["namespaces", "nodes", "pods"]}, READ_VERBS)
    reader = role(f"{ACCOUNT}-read", [*rules_for(carried(kinds), READ_VERBS), *sized])
    writer = role(f"{ACCOUNT}-write", rules_for(carried(kinds), WRITE_VERBS))
    account = [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": labels.SYSTEM_NAMESPACE}]
    token = manifest(
        "v1",
        "Secret",
        ACCOUNT,
        namespace=labels.SYSTEM_NAMESPACE,
        annotations={"kubernetes.io/service-account.name": ACCOUNT},
        type="kubernetes.io/service-account-token",
        data={},
    )
    return (
        (
            manifest("v1", "ServiceAccount", ACCOUNT, namespace=labels.SYSTEM_NAMESPACE),
            reader,
            writer,
            *(_no_reruns(kinds) if kinds else ()),
        ),
        (
            token,
            binding(ACCOUNT, reader, account),
            *(binding(f"{ACCOUNT}-{team}", writer, account, team) for team in teams),
        ),
    )


def render_registration(name: str, spec: MemberSpec) -> Stages:
    secret = {"namespace": NAMESPACE, "name": f"batchml-{name}"}
    login = {"token": TOKEN, "caBundle": AUTHORITY}
    cluster = {"syncMode": "Push", "apiEndpoint": spec.endpoint or SERVER, "secretRef": secret}
    ours = {labels.MEMBER: name}
    return (
        (manifest("v1", "Secret", secret["name"], namespace=NAMESPACE, stringData=login),),
        (manifest("cluster.karmada.io/v1alpha1", "Cluster", name, labels=ours, spec=cluster),),
    )


def _no_reruns(kinds: Sequence[JobKind]) -> list[Manifest]:
    """Karmada makes again whatever is deleted on a member, and so runs it again."""
    karmada = f"system:serviceaccount:{labels.SYSTEM_NAMESPACE}:{ACCOUNT}"
    users = [karmada, "system:kube-controller-manager"]
    check = Check(
        f"request.userInfo.username in {literal(users)} || "
        "request.userInfo.username.startsWith('system:serviceaccount:kube-system:')",
        "Karmada would make this job again and run it from the start. Delete it on the control "
        "plane",
    )
    return policy(
        "karmada-jobs-stay",
        job_targets(kinds),
        in_teams=True,
        variables={},
        checks=[check],
        operations=("DELETE",),
        # A job that another job makes can have that one's labels.
        when=f"oldObject.metadata.?labels[?'{_MANAGED}'].orValue('') == 'true' && "
        "!has(oldObject.metadata.ownerReferences)",
    )
