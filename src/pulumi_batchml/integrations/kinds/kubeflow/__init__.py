"""The Kubeflow training operator's six kinds, and the MPI operator's MPIJob."""
