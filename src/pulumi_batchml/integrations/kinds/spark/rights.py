"""Whether a driver may make its executors."""

import functools
from collections.abc import Callable, Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import WARNING, Fault
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault, gangs_of, when
from pulumi_batchml.core.jobs.products import mappings, texts
from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.objects import RBAC
from pulumi_batchml.core.kube.rbac import READ_VERBS
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.kinds.spark.read import SPARK
from pulumi_batchml.integrations.kinds.spark.release import SPARK_RELEASE

_BINDINGS = ((RBAC, "RoleBinding"), (RBAC, "ClusterRoleBinding"))
_NEEDED = (*READ_VERBS, "create")
_GRANT = "{apiGroups: [''], resources: [pods], verbs: [%s, delete, deletecollection]}"

Lack = tuple[list[str], list[Entry], list[Entry]]
"""Verbs, then the account's roles, and the bindings that name it."""


@rule(
    "spark-driver-manages-pods",
    WARNING,
    when(lambda snapshot: snapshot.inventory.of(*_BINDINGS), gangs_of(SPARK)),
    SPARK_RELEASE,
    decides_fit=True,
)
def manages_pods(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """The driver reads its own pod, and makes and watches its executors, as its ServiceAccount.
    Judged where the input binds that account and holds all of those roles. Never an error, since
    a binding elsewhere may allow more.

    Fix: bind the account, in the job's namespace, to a role that may manage pods.
    """
    driver = gang.roles[0]
    account = str(driver.pod_spec.get("serviceAccountName") or "default")
    if gang.namespace is None or not (lack := snapshot.once(_lacks)(account, gang.namespace)):
        return
    verbs, roles, bindings = lack
    grant = _GRANT % ", ".join(_NEEDED)
    # Others may be bound to a ClusterRole, in any namespace.
    if own := next((role for role in roles if role.kind[1] == "Role"), None):
        fix = f"add the rule {grant} to {own.reference}"
    else:
        fix = f"bind {account} in namespace {gang.namespace} to a Role with the rule {grant}"
    problem = (
        f"its driver runs as ServiceAccount {account}, whose roles in the input do not let it "
        f"{', '.join(verbs)} pods in namespace {gang.namespace}, so it will fail with Forbidden "
        "unless another role does"
    )
    yield gang_fault(gang, problem, fix, ("serviceAccount",), [*roles, *bindings], role=driver)


def _lacks(snapshot: Snapshot) -> Callable[[str, str], Lack | None]:
    return functools.cache(functools.partial(_lack, snapshot.inventory))


def _lack(inventory: Inventory, account: str, namespace: str) -> Lack | None:
    """None if it lacks nothing, or if that is not known."""
    user = f"system:serviceaccount:{namespace}:{account}"
    groups = {
        "system:authenticated",
        "system:serviceaccounts",
        f"system:serviceaccounts:{namespace}",
    }
    naming, roles = [], []
    for binding in inventory.of(*_BINDINGS):
        subjects = mappings(binding.at("subjects"))
        is_named = any(
            (one.get("kind"), one.get("name")) == ("User", user)
            or (
                (one.get("kind"), one.get("name")) == ("ServiceAccount", account)
                and (one.get("namespace") or binding.namespace or namespace) == namespace
            )
            for one in subjects
        )
        naming += [binding] * is_named
        is_bound = is_named or any(str(one.get("name")) in groups for one in subjects)
        if is_bound and (binding.kind == _BINDINGS[1] or binding.shares_namespace(namespace)):
            kind, name = (str(binding.at("roleRef", key)) for key in ("kind", "name"))
            role = inventory.find((RBAC, kind), name, namespace if kind == "Role" else None)
            if role is None or role.at("aggregationRule") is not None:
                return None
            roles.append(role)
    allowed = {verb for role in roles for verb in _verbs_on_pods(role)}
    verbs = [verb for verb in _NEEDED if allowed.isdisjoint((verb, "*"))]
    return (verbs, roles, naming) if verbs and naming else None


def _verbs_on_pods(role: Entry) -> Iterator[str]:
    for one in mappings(role.at("rules")):
        is_core = texts(one.get("apiGroups")) & {"", "*"}
        if is_core and texts(one.get("resources")) & {"pods", "*"} and not one.get("resourceNames"):
            yield from texts(one.get("verbs"))
