"""Running each check. One that is denied or gets no answer hides no other."""

from collections.abc import Callable, Iterator

from botocore.exceptions import BotoCoreError, ClientError

from pulumi_batchml.commands.doctor import access, capacity, cluster, controllers, network
from pulumi_batchml.commands.doctor.dns import dns
from pulumi_batchml.commands.doctor.images import node_images
from pulumi_batchml.commands.doctor.network_policies import network_policies
from pulumi_batchml.commands.doctor.reconciler import reconciler
from pulumi_batchml.commands.doctor.reservations import reservations
from pulumi_batchml.commands.doctor.result import Result, unchecked
from pulumi_batchml.commands.doctor.routes import routes
from pulumi_batchml.commands.doctor.support import version_support
from pulumi_batchml.commands.doctor.target import Target, error_code
from pulumi_batchml.commands.doctor.workloads.report import workloads
from pulumi_batchml.core.kube.api import ApiError

Check = Callable[[Target], Iterator[Result]]

_REACH = "point the kubeconfig at the cluster, or pass --context"
_IN_ANY_CLUSTER: dict[str, Check] = {
    "version": cluster.server_version,
    "system nodes": cluster.system_nodes,
    "scheduler": controllers.scheduler,
    "operators": controllers.operators,
    "names": controllers.names,
    "DaemonSets": cluster.daemon_sets,
    "workloads": workloads,
    "guard": cluster.guard,
    "reconciler": reconciler,
}
_OF_ACCOUNT: dict[str, Check] = {
    "EKS": access.eks_cluster,
    "EKS support": version_support,
    "roles": access.roles,
    "access entries": access.access_entries,
    "node images": node_images,
    "instance types": capacity.offerings,
    "vCPU quotas": capacity.vcpu_quotas,
    "reservations": reservations,
}
_OF_GUEST: dict[str, Check] = {
    "add-ons": cluster.agents,
    "webhook ports": network.webhook_ports,
    "subnets": network.subnets,
    "routes": routes,
    "security groups": network.security_groups,
    "DNS": dns,
}


def examine(target: Target) -> Iterator[tuple[str, Result]]:
    for name, check in _checks_for(target).items():
        try:
            for result in check(target):
                yield name, result
        except ApiError as error:
            fix = "run it as someone who may" if error.status in (401, 403) else _REACH
            yield name, unchecked(str(error), fix)
        except (BotoCoreError, ClientError) as error:
            yield name, unanswered(error)


def unanswered(error: BotoCoreError | ClientError) -> Result:
    if not isinstance(error, ClientError):
        return unchecked(str(error), "check the AWS credentials, aws:region and the network")
    is_denied = any(word in error_code(error) for word in ("Denied", "Unauthorized", "AuthFailure"))
    fix = f"allow {error.operation_name} to your credentials" if is_denied else "try again"
    return unchecked(str(error), fix)


def _checks_for(target: Target) -> dict[str, Check]:
    mode = target.spec.cluster.mode
    if mode == "sandbox":
        return _IN_ANY_CLUSTER
    on_eks = _IN_ANY_CLUSTER | {"Karpenter": controllers.karpenter, "VPC CNI": cluster.vpc_cni}
    on_eks["network policies"] = network_policies
    if mode == "existing":
        return on_eks | _OF_ACCOUNT | _OF_GUEST
    try:
        return (on_eks if target.eks else {}) | _OF_ACCOUNT
    except (BotoCoreError, ClientError):  # The check of EKS reports it.
        return _OF_ACCOUNT
