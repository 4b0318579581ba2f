"""Ending the PodGroup of a TrainJob that is over.

Trainer leaves it, and Volcano admits a group with too few pods again, so it would keep its quota.
"""

from argparse import ArgumentParser, Namespace

from pulumi_batchml.agent.reconciler.client import Client
from pulumi_batchml.agent.reconciler.scheduler import Pass
from pulumi_batchml.core.kube.objects import dig, name_of
from pulumi_batchml.integrations.kinds.trainer.status import TRAIN_JOB_STATUS
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_API


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--train-jobs", action="store_true", help="end finished ones' groups")


def passes(options: Namespace) -> list[Pass]:
    return [lambda client, _view, _now: end_groups(client)] if options.train_jobs else []


def end_groups(client: Client) -> None:
    jobs = client.list("/apis/trainer.kubeflow.org/v1alpha1/trainjobs")
    over = {
        job["metadata"]["uid"]
        for job in jobs
        if TRAIN_JOB_STATUS.has_ended(job)
        and job["spec"]["runtimeRef"]["name"].startswith("batchml-")
    }
    for group in list(client.list(f"/apis/{VOLCANO_API}/podgroups")) if over else ():
        if dig(group, "metadata", "ownerReferences", 0, "uid") in over:
            path = f"/apis/{VOLCANO_API}/namespaces/{group['metadata']['namespace']}/podgroups"
            client.delete(f"{path}/{name_of(group)}", "its TrainJob is over")
