from pulumi_batchml.integrations.schedulers.abacus.read import ABACUS, QUEUE

from pulumi_batchml.core.kube.objects import manifest
from pulumi_batchml.core.model.plan import Chart
from pulumi_batchml.core.schedulers.gated import GatedScheduler


class Abacus(GatedScheduler):
    family = ABACUS
    pod_groups = "abacus.example/v1"

    def install(self, nodes, queues, version=None):
        release = ABACUS.release
        source, version = "https://abacus.example", version or release.version
        chart = Chart("abacus", release.namespace, "abacus", source, version, {})
        return (manifest("v1", "Namespace", release.namespace),), (chart,)

    def pod_labels(self, queue):
        return {QUEUE: queue}

    def job_labels(self, kind, queue):
        return {}


PROVIDES = (Abacus(),)
