"""The upstream releases that the platform installs."""

VOLCANO = "1.15.1"
TRAINING_OPERATOR = "1.9.4"
TRAINING_OPERATOR_IMAGE = "ghcr.io/kubeflow/training-v1/training-operator:v1-93c5489"
NVIDIA_DEVICE_PLUGIN = "0.20.0"
EFA_DEVICE_PLUGIN = "v0.5.30"
