apiVersion: v2
name: kuberay-operator
description: Stands in for KubeRay's chart, which its Go module lacks. CRDs and role come from that.
version: 1.7.0
