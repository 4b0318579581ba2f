"""The cluster that the platform is a guest in."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pulumi_batchml.spec.base import (
    FullVersion,
    MinorVersion,
    Spec,
    SpecError,
    Text,
    matching,
    version_tuple,
)

OLDEST_KUBERNETES = "1.30"


class SystemNodesSpec(Spec):
    """Where the platform's own controllers run."""

    selector: dict[Text, str] = Field(default_factory=dict)
    """Labels of those nodes. Unset: any node without taints."""
    tolerate: tuple[Text, ...] = ()
    """Keys of the taints on those nodes."""

    @model_validator(mode="after")
    def _check_selector(self) -> Self:
        if any(key.startswith("batchml.io/") for key in self.selector):
            cause = "the platform's own pools are made after its controllers, and are for teams"
            raise SpecError(cause, "select nodes that the cluster already has", "selector")
        return self

    @property
    def tolerations(self) -> list[dict[str, str]]:
        return [{"key": key, "operator": "Exists"} for key in self.tolerate]


class ClusterSpec(Spec):
    """An EKS cluster, or the local sandbox."""

    name: Annotated[str, matching(r"[0-9A-Za-z][\w-]{0,99}", "an EKS cluster name", "ml-prod")]
    """Its name in EKS, and the value of its `karpenter.sh/discovery` tags."""
    mode: Literal["existing", "sandbox"]
    """`existing` for a cluster that already runs Karpenter."""
    kubernetes_version: MinorVersion
    """Its minor version, in quotes."""
    context: Text | None = None
    """Its context in the kubeconfig. Unset: the current one."""
    subnets: tuple[Annotated[str, matching(r"subnet-[0-9a-z]+", "an id", "subnet-0a1b")], ...] = ()
    """Subnets for nodes. Unset: those with the discovery tag."""
    security_groups: tuple[Annotated[str, matching(r"sg-[0-9a-z]+", "an id", "sg-0a1b")], ...] = ()
    """Security groups for nodes. Unset: those with the discovery tag."""
    system_nodes: SystemNodesSpec = SystemNodesSpec()
    """Where the scheduler, operators and guard run."""

    @model_validator(mode="after")
    def _check_version(self) -> Self:
        if version_tuple(self.kubernetes_version) < version_tuple(OLDEST_KUBERNETES):
            raise SpecError(
                f"Kubernetes {self.kubernetes_version} lacks ValidatingAdmissionPolicy, "
                "which holds the quotas apart",
                f"upgrade the cluster to {OLDEST_KUBERNETES} or later",
                "kubernetesVersion",
            )
        return self


class KarpenterSpec(Spec):
    """The Karpenter that the cluster already runs."""

    mode: Literal["existing"] = "existing"
    """Karpenter is yours to install; the platform only adds pools."""
    version: FullVersion | None = None
    """Its version, in quotes. Needed on EKS."""
    node_role: Annotated[str, matching(r"[\w+=,.@-]{1,64}", "a role's name", "ml-node")] | None = (
        None
    )
    """The name of the IAM role that its nodes take. Needed on EKS."""
