"""The guard's policies on a Kubernetes before 1.36, which serves them as v1beta1 behind a gate."""

import shlex
from dataclasses import replace

from pulumi_batchml.core.schedulers.by_name import SCHEDULERS
from pulumi_batchml.integrations.kinds.spark.operator import SparkOperator
from pulumi_batchml.plan.guard.mutations import mutating_policies
from pulumi_batchml.plan.guard.probe import is_answering
from pulumi_batchml.spec.controllers import SchedulerSpec
from tests.support.waiting import wait_for

BETA = "admissionregistration.k8s.io/v1beta1"
NEEDS = SCHEDULERS["volcano"].needs(SchedulerSpec())


def serving_policies(programs, folder):
    server, wrapper = programs.paths["kube-apiserver"], folder / "kube-apiserver"
    flags = f"--feature-gates=MutatingAdmissionPolicy=true --runtime-config={BETA}=true"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.quote(str(server))} "$@" {flags}\n')
    wrapper.chmod(0o755)
    return replace(programs, paths={**programs.paths, "kube-apiserver": wrapper})


def apply_policies(api):
    policies = mutating_policies(NEEDS, [SparkOperator.unscheduled_pod_label])
    for obj in reversed(policies):  # The last is what is tested.
        api.create(obj | {"apiVersion": BETA})
    wait_for(lambda: is_answering(api, "volcano"), "the policies")
