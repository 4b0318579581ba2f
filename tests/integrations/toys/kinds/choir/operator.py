from pulumi_batchml.integrations.kinds.choir.release import CHOIR_RELEASE

from pulumi_batchml.core.kube.objects import manifest
from pulumi_batchml.core.model.plan import Chart
from pulumi_batchml.plan.render.operators import Operator


class ChoirOperator(Operator):
    release = CHOIR_RELEASE

    def install(self, spec, site):
        namespace, version = self.release.namespace, spec.version or self.release.version
        chart = Chart("choir", namespace, "choir", "https://choir.example", version, site.placement)
        return (manifest("v1", "Namespace", namespace),), (chart,)


PROVIDES = (ChoirOperator(),)
