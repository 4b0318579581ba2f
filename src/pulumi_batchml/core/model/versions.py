"""The upstream releases that the platform installs, and that the rules were written for."""

from typing import NamedTuple

KARPENTER = "1.14.1"
VOLCANO = "1.15.1"
YUNIKORN = "1.9.0"
KAI = "0.17.0"
COSCHEDULING = "0.34.7"
TRAINING_OPERATOR = "1.9.4"
TRAINER = "2.3.0"
JOBSET = "0.12.0"
KUBERAY = "1.7.0"
SPARK_OPERATOR = "2.5.2"
KARMADA = "1.18.2"
NVIDIA_DEVICE_PLUGIN = "0.20.0"
EFA_DEVICE_PLUGIN = "v0.5.30"
EFA_DEVICE_PLUGIN_IMAGE_TAG = "v0.5.20"
DCGM_EXPORTER = "4.8.2"
DCGM = "4.5.3"
KUEUE = "0.19.2"
MPI_OPERATOR = "0.8.0"

TRAINING_OPERATOR_IMAGE = "ghcr.io/kubeflow/training-v1/training-operator:v1-93c5489"
# The operator's own default, from a registry without Docker Hub's limit on pulls. Do not raise it:
# from Alpine 3.11.3, nslookup fails unless every search domain has the name.
PYTORCH_INIT_IMAGE = "public.ecr.aws/docker/library/alpine:3.10"
KUBECTL_DELIVERY_IMAGE = "ghcr.io/kubeflow/training-v1/kubectl-delivery:latest"
TORCH_IMAGE = "pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime"
MPI_REPOSITORY = "ghcr.io/kubeflow/trainer/deepspeed-runtime"
MPI_IMAGE = f"{MPI_REPOSITORY}:v{TRAINER}"
# What the chart of that Karmada runs besides Karmada.
KARMADA_KUBERNETES = "v1.35.2"
KARMADA_ETCD = "3.6.6-0"


class Upstream(NamedTuple):
    name: str
    version: str
    used_for: str
    go_module: str | None = None
    """Where one of the sandbox's own modules pins it."""


UPSTREAMS = (
    Upstream("Karpenter", KARPENTER, "`karpenter: install`", "sigs.k8s.io/karpenter"),
    Upstream("Volcano", VOLCANO, "`scheduler: volcano`", "volcano.sh/volcano"),
    Upstream("YuniKorn", YUNIKORN, "`scheduler: yunikorn`"),
    Upstream("KAI", KAI, "`scheduler: kai`"),
    Upstream(
        "scheduler-plugins",
        COSCHEDULING,
        "`scheduler: coscheduling`",
        "sigs.k8s.io/scheduler-plugins",
    ),
    Upstream(
        "Training operator",
        TRAINING_OPERATOR,
        "`operators: [training]`",
        "kubeflow/training-operator",
    ),
    Upstream("Trainer", TRAINER, "`operators: [trainer]`", "kubeflow/trainer/v2"),
    Upstream("JobSet", JOBSET, "`operators: [trainer]`", "sigs.k8s.io/jobset"),
    Upstream("KubeRay", KUBERAY, "`operators: [ray]`", "kuberay/ray-operator"),
    Upstream("Spark operator", SPARK_OPERATOR, "`operators: [spark]`", "spark-operator/v2"),
    Upstream("Karmada", KARMADA, "a federation", "karmada-io/karmada"),
    Upstream("NVIDIA device plugin", NVIDIA_DEVICE_PLUGIN, "GPU pools"),
    Upstream("EFA device plugin's chart", EFA_DEVICE_PLUGIN, "EFA pools"),
    Upstream("DCGM exporter's chart", DCGM_EXPORTER, "`gpuMetrics`"),
    Upstream("Kueue", KUEUE, "rules only"),
    Upstream("MPI operator", MPI_OPERATOR, "rules only"),
)
