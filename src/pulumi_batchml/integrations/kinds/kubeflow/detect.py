"""How each of Kubeflow's v1 operators shows among a cluster's objects and Helm releases."""

from pulumi_batchml.check.analysis.controllers import Program
from pulumi_batchml.integrations.kinds.kubeflow.read import MPI, TRAINING

PROVIDES = (Program(TRAINING), Program(MPI))
