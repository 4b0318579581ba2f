"""Joining a cluster: an account for Karmada there, and its registration on the control plane."""

from collections.abc import Iterable, Sequence

from pulumi_batchml.federation.control_plane import NAMESPACE
from pulumi_batchml.guard.cel import Check, job_targets, literal, policy
from pulumi_batchml.kube.objects import RBAC, WRITE_VERBS, Manifest, manifest
from pulumi_batchml.model import marks
from pulumi_batchml.model.late import Ref
from pulumi_batchml.model.plan import UNKNOWN_TEXT, Stages
from pulumi_batchml.spec.federation import MemberSpec
from pulumi_batchml.workloads.kind import JobKind

ACCOUNT = "batchml-karmada"
DEPENDENCIES = ["configmaps", "secrets", "persistentvolumeclaims", "serviceaccounts"]

TOKEN = Ref("the token of Karmada's account", "")
AUTHORITY = Ref("the member's certificate authority", "")
SERVER = Ref("the member's API server", f"https://{UNKNOWN_TEXT}")

_MANAGED = "karmada.io/managed"
_READ = ["get", "list", "watch"]


def render_access(kinds: Sequence[JobKind], teams: Iterable[str]) -> Stages:
    """Karmada's caches span the cluster, but it writes only in the teams' namespaces."""
    carried = {"": DEPENDENCIES, **job_targets(kinds)}
    sized = {"apiGroups": [""], "resources": ["namespaces", "nodes", "pods"], "verbs": _READ}
    account = {"kind": "ServiceAccount", "name": ACCOUNT, "namespace": marks.SYSTEM_NAMESPACE}

    def role(name: str, verbs: Sequence[str], *more: Manifest) -> Manifest:
        rules = [{"apiGroups": [g], "resources": r, "verbs": verbs} for g, r in carried.items()]
        return manifest(f"{RBAC}/v1", "ClusterRole", name, rules=[*rules, *more])

    def binding(kind: str, name: str, role: str, namespace: str | None = None) -> Manifest:
        role_ref = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
        fields: Manifest = {"roleRef": role_ref, "subjects": [account]}
        return manifest(f"{RBAC}/v1", kind, name, namespace=namespace, **fields)

    reader, writer = f"{ACCOUNT}-read", f"{ACCOUNT}-write"
    token = manifest(
        "v1",
        "Secret",
        ACCOUNT,
        namespace=marks.SYSTEM_NAMESPACE,
        annotations={"kubernetes.io/service-account.name": ACCOUNT},
        type="kubernetes.io/service-account-token",
        data={},
    )
    return (
        (
            manifest("v1", "ServiceAccount", ACCOUNT, namespace=marks.SYSTEM_NAMESPACE),
            role(reader, _READ, sized),
            role(writer, WRITE_VERBS),
            *(_no_reruns(kinds) if kinds else ()),
        ),
        (
            token,
            binding("ClusterRoleBinding", reader, reader),
            *(binding("RoleBinding", f"{ACCOUNT}-{team}", writer, team) for team in teams),
        ),
    )


def render_registration(name: str, spec: MemberSpec) -> Stages:
    secret = {"namespace": NAMESPACE, "name": f"batchml-{name}"}
    login = {"token": TOKEN, "caBundle": AUTHORITY}
    cluster = {"syncMode": "Push", "apiEndpoint": spec.endpoint or SERVER, "secretRef": secret}
    return (
        (manifest("v1", "Secret", secret["name"], namespace=NAMESPACE, stringData=login),),
        (manifest("cluster.karmada.io/v1alpha1", "Cluster", name, spec=cluster),),
    )


def _no_reruns(kinds: Sequence[JobKind]) -> list[Manifest]:
    """Karmada makes again whatever is deleted on a member, and so runs it again."""
    karmada = f"system:serviceaccount:{marks.SYSTEM_NAMESPACE}:{ACCOUNT}"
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
        # A RayJob's cluster has the labels of its job.
        when=f"oldObject.metadata.?labels[?'{_MANAGED}'].orValue('') == 'true' && "
        "!has(oldObject.metadata.ownerReferences)",
    )
