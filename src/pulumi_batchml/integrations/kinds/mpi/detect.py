"""How the MPI operator shows among a cluster's objects and Helm releases."""

from pulumi_batchml.check.analysis.controllers import Program
from pulumi_batchml.integrations.kinds.mpi.read import MPI

PROVIDES = (Program(MPI, namespace="KUBEFLOW_NAMESPACE"),)
