"""How the training operator shows among a cluster's objects and Helm releases."""

from pulumi_batchml.check.analysis.controllers import Program
from pulumi_batchml.integrations.kinds.kubeflow.read import TRAINING

PROVIDES = (Program(TRAINING, namespace="KUBEFLOW_NAMESPACE"),)
