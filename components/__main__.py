"""Serves the components to Pulumi programs in any language."""

from pulumi_batchml.components.plugin import serve

if __name__ == "__main__":
    serve()
