"""A team: a namespace, and a share of some pools."""

from pulumi_batchml.spec.base import Count, Name, Spec, Text


class TeamSpec(Spec):
    """People who share a namespace and its queues."""

    quota: dict[Name, Count] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Whole nodes of each pool that are the team's alone."""
    jobs: tuple[Text, ...] = ()
    """Files and folders of jobs that must be able to run, checked at every preview."""
    groups: tuple[Text, ...] = ()
    """Kubernetes groups that may work in the namespace, besides `batchml:<team>`."""
