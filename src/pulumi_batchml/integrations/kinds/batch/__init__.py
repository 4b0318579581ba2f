"""Kubernetes' own kinds, which are gangs only where their pods are marked so."""
