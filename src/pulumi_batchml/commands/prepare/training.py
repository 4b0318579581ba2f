"""Giving a job's pods what real training needs, and no operator sets."""

import re

from pulumi_batchml.core.jobs.ranks import add_variables
from pulumi_batchml.core.jobs.torchrun import words_of
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.resources import CPU, MEMORY
from pulumi_batchml.core.model.description import Description

_PULL = "batchml-pull"

# What EKS gives a pod, the credentials first: Open MPI 4 stops at the first that is not set.
_CREDENTIALS = {
    "podIdentity": ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    "irsa": ("AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"),
}
_REGION = ("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_STS_REGIONAL_ENDPOINTS")
_PUBLIC_LIST = "mca_base_env_list"


def use_cluster_dns(pod: Manifest) -> None:
    """On the node's network, ClusterFirst means the node's resolver, which knows no other pod."""
    if pod.get("hostNetwork") and pod.get("dnsPolicy") in (None, "ClusterFirst"):
        pod["dnsPolicy"] = "ClusterFirstWithHostNet"


def keep_last_words(pod: Manifest) -> None:
    """A restart deletes the pod with its log, and leaves only this message to quote."""
    for container in pod["containers"]:
        if not container.get("terminationMessagePolicy"):
            container["terminationMessagePolicy"] = "FallbackToLogsOnError"


def pull_first(pod: Manifest, main: Manifest | None) -> None:
    """A kubelet pulls an image only when its turn comes, and so after the operator's wait.

    With None, it takes out what an earlier `prepare` wrote.
    """
    written = pod.get("initContainers") or []
    wanted = [one for one in written if one.get("name") != _PULL]
    if main and main.get("image") and all(one.get("image") != main["image"] for one in wanted):
        place = next((i for i, one in enumerate(written) if one.get("name") == _PULL), len(wanted))
        wanted.insert(place, _puller(main))
    if wanted:
        pod["initContainers"] = wanted
    elif written:
        del pod["initContainers"]


def _puller(main: Manifest) -> Manifest:
    """Smaller than the operator's own init container, so the pod is no larger for it."""
    resources: Manifest = {"requests": {CPU: "10m", MEMORY: "10Mi"}}
    stated = dig(main, "resources", "limits") or {}
    if limits := {name: stated[name] for name in (CPU, MEMORY) if stated.get(name)}:
        resources["limits"] = limits  # A ResourceQuota on limits wants them of every container.
    alike = {key: main[key] for key in ("imagePullPolicy", "securityContext") if main.get(key)}
    program = str(dig(main, "command", 0))
    is_python = re.fullmatch(r"(.*/)?python[\d.]*", program)  # Such an image may have no shell.
    command = [program, "-c", ""] if is_python else ["sh", "-c", "true"]
    return {
        "name": _PULL,
        "image": main["image"],
        "command": command,
        "resources": resources,
    } | alike


def forward_credentials(pod: Manifest, described: Description) -> None:
    """For a pod that runs mpirun. sshd starts each rank without its container's variables."""
    account = pod.get("serviceAccountName") or pod.get("serviceAccount")
    if not account or account != described.service_account:
        return
    for container in pod["containers"]:
        named = [str(item.get("name")) for item in container.get("env") or ()]
        ours = {"PMIX_MCA_pmdl_ompi_include_envars": "OMPI_*,AWS_*"}  # Open MPI 5.
        # Open MPI 4 refuses the public list beside -x, and this one beside the public list.
        if not any(_PUBLIC_LIST in word for word in (*named, *words_of(container))):
            variables = (*_CREDENTIALS.get(described.identity, ()), *_REGION)
            ours[f"OMPI_MCA_{_PUBLIC_LIST}_internal"] = ";".join(variables)
        add_variables(container, {name: {"value": value} for name, value in ours.items()})
