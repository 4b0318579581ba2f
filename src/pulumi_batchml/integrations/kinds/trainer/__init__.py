"""Kubeflow Trainer v2 and its TrainJob."""
