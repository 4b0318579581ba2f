"""The components' arguments for other languages.

Pulumi reads a schema from these annotations and docstrings, and accepts only simple types. The
specs still do all validation.
"""

from typing import Any, TypedDict

import pulumi


class BatchPlatformArgs(TypedDict):
    spec: dict[str, Any]
    """The platform, with the keys of `batchml:platform` in a stack file."""
    kubeconfig: pulumi.Input[str] | None
    """The cluster's kubeconfig. Needed also with an explicit provider, to test the guard with."""
    subnets: pulumi.Input[list[str]] | None
    """Subnets for nodes, in place of the spec's."""
    security_groups: pulumi.Input[list[str]] | None
    """Security groups for nodes, in place of the spec's."""


class KarpenterArgs(TypedDict):
    cluster_name: pulumi.Input[str]
    """The EKS cluster."""
    mode: str | None
    """Only install."""
    version: str | None
    """Unset: the release that this package pins."""
    node_role: str | None
    """The name of an IAM role that the cluster lets join as a node. Unset: one is made."""
    feature_gates: dict[str, bool] | None
    """Gates to set besides those that the pools need."""
    pools: dict[str, Any] | None
    """The pools that it will serve, by name, each with the keys of a pool in a stack file."""
    identity: str | None
    """podIdentity or irsa. Unset: podIdentity."""
    system_nodes: dict[str, Any] | None
    """selector and tolerate: where its pods run."""
    mirror: dict[str, str] | None
    """charts and images: your own registries, as in a stack file."""


class GangPoolArgs(TypedDict):
    instance_types: list[Any]
    """EC2 types the pool may launch, each a name or a description. All must be of one size."""
    max_nodes: int
    """The most nodes the pool may have at once."""
    spare_nodes: int | None
    """How many of those no queue gets, so that a sick node can be replaced while it lasts."""
    start_deadline: str | None
    """How long part of a gang's nodes may idle before they are released. Unset: until it starts."""
    retry_after: str | None
    """How long a gang that missed that deadline asks for no nodes. Unset: 30m."""
    overtake_for: str | None
    """How long later jobs may pass a gang that waits for quota. Unset: as long as they fit."""
    keep_old_nodes: bool | None
    """Let new jobs use nodes of an earlier image, where EC2 might not give others back."""
    zone: str | None
    """The zone of every node. Unset: a gang may span zones."""
    efa: bool | None
    """Offer EFA devices to pods. Needs a zone."""
    shared_by: list[str] | None
    """Teams that share one queue for the whole pool, in place of quotas."""
    gang_slots: list[int] | None
    """The nodes of each job that YuniKorn runs at once on a shared pool. Unset: one job."""
    ami: str | None
    """The node image, such as al2023@v20260724. Needed without nodeClass."""
    idle_timeout: str | None
    """How long an empty node waits for another job. Unset: 10m."""
    capacity_types: list[str] | None
    """Of on-demand, spot and reserved. Unset: on-demand, after any reservation."""
    reservation: Any | None
    """The id of a capacity reservation, or its id and type."""
    reservations: list[Any] | None
    """Several, each like reservation, all in the pool's zone."""
    placement_group: Any | None
    """The name of one that exists, or false. Unset: an EFA pool with no reservation gets one."""
    disk: str | None
    """The size of the root volume. Unset: 200Gi."""
    helpers: dict[str, Any] | None
    """instanceType and perNode of the nodes for a GPU gang's roles without GPUs."""
    daemon_sets: dict[str, Any] | None
    """The cpu, memory and pods that the checks leave for DaemonSets."""
    cluster_name: pulumi.Input[str] | None
    """The value of the discovery tag on subnets and security groups."""
    node_role: pulumi.Input[str] | None
    """The name of the IAM role that nodes take. Needed without nodeClass."""
    subnets: list[pulumi.Input[str]] | None
    """Subnets for nodes. Unset: those with the discovery tag."""
    security_groups: list[pulumi.Input[str]] | None
    """Security groups for nodes. Unset: those with the discovery tag."""
    efa_security_group: pulumi.Input[str] | None
    """One that allows all traffic from and to itself. Unset: an EFA pool gets a new one."""
    karpenter: dict[str, Any] | None
    """The version and featureGates of the cluster's Karpenter. Unset: perhaps an old one."""
    node_class: pulumi.Input[str] | None
    """An EC2NodeClass that exists. Unset: one is made."""
    scheduler: Any | None
    """The cluster's scheduler, as in a stack file. Unset: volcano."""


class TeamArgs(TypedDict):
    quota: dict[str, int] | None
    """Whole nodes of each pool that are the team's alone."""
    borrow: dict[str, int] | None
    """Refused here, since it needs every team's quota. Use BatchPlatform."""
    keep_namespace: bool | None
    """Leave the namespace, with its jobs and volume claims, when the team goes. Unset: yes."""
    gang_slots: dict[str, list[int]] | None
    """By pool, the nodes of each job that YuniKorn runs at once. Unset: one job."""
    jobs: list[str] | None
    """Files and folders of jobs that must be able to run, checked at every preview."""
    groups: list[str] | None
    """Kubernetes groups, and ARNs of IAM roles or users, that may work in the namespace."""
    buckets: list[Any] | None
    """The only S3 buckets that the IAM role of the team's jobs can use, as in a stack file."""
    volumes: dict[str, Any] | None
    """FSx or S3 storage that exists, by the name of its claim, as in a stack file."""
    cluster_name: pulumi.Input[str] | None
    """The EKS cluster. Needed for buckets and ARNs."""
    identity: str | None
    """podIdentity or irsa. Unset: podIdentity."""
    pools: dict[str, Any]
    """The pools that the team uses, by name, each with the keys of a pool in a stack file."""
    scheduler: Any | None
    """The cluster's scheduler, as in a stack file. Unset: volcano."""
    operators: list[Any] | None
    """The cluster's job operators, as in a stack file. Unset: training."""
    priorities: dict[str, int] | None
    """The cluster's priority classes, by name."""


class GangSchedulerArgs(TypedDict):
    name: str | None
    """volcano, yunikorn, kai or coscheduling. Unset: volcano."""
    mode: str | None
    """install or existing. Unset: install."""
    queue_gates: bool | None
    """Whether it lifts queue gates. Unset: yes when installed here, no when existing."""
    priorities: dict[str, int] | None
    """Priority classes to make, by name. Higher goes first in its queue; none preempts."""
    pools: dict[str, Any] | None
    """All pools, by name, as in a stack file. YuniKorn needs them for its queues."""
    teams: dict[str, Any] | None
    """All teams, by name, as in a stack file. YuniKorn needs them for its queues."""
    system_nodes: dict[str, Any] | None
    """selector and tolerate: where its pods run."""
    version: str | None
    """Unset: the release that this package pins."""
    mirror: dict[str, str] | None
    """charts and images: your own registries, as in a stack file."""


class JobOperatorArgs(TypedDict):
    name: str | None
    """training, trainer, ray or spark. Unset: training."""
    mode: str | None
    """install or existing. Unset: install."""
    source: str | None
    """A folder, archive or base URL that holds the release. Unset: it is downloaded."""
    mpi_image: str | None
    """For trainer, the image of an MPI job's workers."""
    priorities: dict[str, int] | None
    """For trainer, the scheduler's priority classes, by name."""
    scheduler: Any | None
    """The cluster's scheduler, as in a stack file. Unset: volcano."""
    namespaces: list[str] | None
    """The teams' namespaces, which are all that ray and spark serve."""
    system_nodes: dict[str, Any] | None
    """selector and tolerate: where its pod runs."""
    version: str | None
    """Unset: the release that this package pins."""
    jobset_version: str | None
    """For trainer, the release of JobSet. Unset: the pinned one."""
    image: str | None
    """For training, the operator's image. Another version needs it, and source."""
    mirror: dict[str, str] | None
    """charts and images: your own registries, as in a stack file."""


class DevicePluginsArgs(TypedDict):
    pools: dict[str, Any]
    """The pools to serve, by name, each with the keys of a pool in a stack file."""
    gpu_metrics: bool | None
    """Also run NVIDIA's DCGM exporter."""
    nvidia_version: str | None
    """The release of NVIDIA's plugin. Unset: the pinned one."""
    efa_version: str | None
    """The release of the EFA plugin's chart, without its v. Unset: the pinned one."""
    dcgm_exporter_version: str | None
    """The exporter's release, such as 4.5.3-4.8.2. Unset: the pinned one."""
    mirror: dict[str, str] | None
    """charts and images: your own registries, as in a stack file."""


class GangGuardArgs(TypedDict):
    mode: str | None
    """webhook, or policies on Volcano from Kubernetes 1.36. Unset: webhook."""
    reconciler: bool | None
    """Run the reconciler. Unset: yes."""
    certificate: int | None
    """Which of the webhook's certificates is served. Raise it by one to rotate. Unset: 1."""
    image: str | None
    """Any image with Python 3.11 or later as `python3`. Unset: a pinned stock image."""
    host_network: bool | None
    """Listen on the node's address, for networks where the control plane cannot reach pods."""
    port: int | None
    """The port that the control plane must be able to reach. Unset: 9443."""
    pools: dict[str, Any] | None
    """The pools to keep other namespaces out of, by name, as in a stack file."""
    teams: dict[str, Any] | None
    """The teams whose queues other namespaces may not use, by name, as in a stack file."""
    scheduler: Any | None
    """The cluster's scheduler, as in a stack file. Unset: an existing Volcano."""
    operators: list[Any] | None
    """The cluster's job operators, as in a stack file. Unset: training, existing."""
    system_nodes: dict[str, Any] | None
    """selector and tolerate: where its pods run."""
    kubeconfig: pulumi.Input[str] | None
    """The cluster's kubeconfig, to test the guard with. Needed with an explicit provider."""


class GangJobArgs(TypedDict):
    job: dict[str, Any] | None
    """A plain job,"""
    file: str | None
    """or the path of a file that holds one, and its companions."""
    team: str
    """The team whose namespace and quota it uses."""
    platform: dict[str, Any] | None
    """The keys of `batchml:platform` in a stack file. Unset: the cluster is asked."""
    pool: str | None
    """The pool, where more than one fits."""
    priority: str | None
    """One of the platform's priorities."""
    spot: bool | None
    """Put Spark's executors on spot nodes."""
    context: str | None
    """The kubeconfig context to ask, without platform."""


class FederationArgs(TypedDict):
    spec: dict[str, Any]
    """The federation, with the keys of `batchml:federation` in a stack file."""
    platforms: dict[str, Any] | None
    """By member, the keys of its `batchml:platform`, in place of its stack file."""
    kubeconfigs: dict[str, pulumi.Input[str]] | None
    """By member, its kubeconfig, in place of the spec's."""
    kubeconfig: pulumi.Input[str] | None
    """That of Karmada's API server, or of the cluster that is to host it."""


class KarmadaInterpretersArgs(TypedDict):
    version: str | None
    """Karmada's. Unset: the release that this package pins."""
    kinds: list[str] | None
    """Such as PyTorchJob, or Job for Volcano's. Unset: all."""
