"""Kubernetes itself: quantities, selectors, pod size, manifests and the API."""
