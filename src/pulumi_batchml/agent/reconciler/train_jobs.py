"""Ending the PodGroup of a TrainJob that is over.

Trainer leaves it, and Volcano admits a group with too few pods again, so it would keep its quota.
"""

from pulumi_batchml.agent.reconciler.client import Client
from pulumi_batchml.agent.reconciler.view import VOLCANO, holds
from pulumi_batchml.core.kube.objects import dig, name_of


def end_groups(client: Client) -> None:
    jobs = client.list("/apis/trainer.kubeflow.org/v1alpha1/trainjobs")
    over = {
        job["metadata"]["uid"]
        for job in jobs
        if (holds(job, "Complete") or holds(job, "Failed"))
        and job["spec"]["runtimeRef"]["name"].startswith("batchml-")
    }
    for group in list(client.list(f"/apis/{VOLCANO}/podgroups")) if over else ():
        if dig(group, "metadata", "ownerReferences", 0, "uid") in over:
            path = f"/apis/{VOLCANO}/namespaces/{group['metadata']['namespace']}/podgroups"
            client.delete(f"{path}/{name_of(group)}", "its TrainJob is over")
