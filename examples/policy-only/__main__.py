"""Applies plain manifests. With a policy pack, its preview fails, since the job cannot fit."""

from pathlib import Path

import pulumi_kubernetes as k8s
import yaml

for file in sorted(Path("../any-cluster").glob("*.yaml")):
    for obj in yaml.safe_load_all(file.read_text()):
        k8s.apiextensions.CustomResource(
            obj["metadata"]["name"],
            obj["apiVersion"],
            obj["kind"],
            metadata=obj["metadata"],
            spec=obj["spec"],
        )
