"""What all else builds on: Kubernetes objects, the catalog, the model and the interfaces."""
