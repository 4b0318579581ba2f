"""What KubeRay makes of its kinds."""

from collections.abc import Iterator, Mapping, Sequence

from pulumi_batchml.core.jobs.products import JOBS, SERVICES, Name, Products
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.names import Form
from pulumi_batchml.core.model.gang import Role
from pulumi_batchml.integrations.kinds.ray.keys import HEAD, LONGEST_CRON_NAME, SUBMITTER
from pulumi_batchml.integrations.kinds.ray.read import CLUSTER_PATHS

_EXPOSED = {"LoadBalancer": "services.loadbalancers", "NodePort": "services.nodeports"}


class _Ray(Products):
    kinds = tuple(("ray.io", kind) for kind in CLUSTER_PATHS)
    own_volumes = ("shared-mem", "ray-logs", "ray-token")

    def names(self, job: Entry, name: str, roles: Sequence[Role]) -> Iterator[Name]:
        # For the other kinds, the length is among their `refusals`.
        is_timed = job.reference.startswith("RayCronJob/")
        yield Name(name, "name", Form.SERVICE, longest=LONGEST_CRON_NAME if is_timed else len(name))
        for role in roles:
            if "workerGroupSpecs" in role.path:
                path = (*role.path[:-1], "groupName")
                yield Name(role.name.lower(), "worker group's name", Form.OBJECT, path)

    def objects(self, job: Entry, roles: Sequence[Role]) -> Mapping[str, int]:
        names = [role.name for role in roles]
        counts = {SERVICES: names.count(HEAD), JOBS: names.count(SUBMITTER)}
        exposed = job.at(*CLUSTER_PATHS[job.kind[1]], "headGroupSpec", "serviceType")
        return counts | ({_EXPOSED[str(exposed)]: 1} if str(exposed) in _EXPOSED else {})


PROVIDES = (_Ray(),)
