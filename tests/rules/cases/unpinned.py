from tests.rules.cases.case import VOLCANO, on
from tests.support import clusters as c

case = on(VOLCANO)

REPACKS = {"consolidationPolicy": "WhenEmptyOrUnderutilized"}
GENERAL = [
    c.pool(name, ["m6i.xlarge"], node={"taints": None}, disruption=REPACKS)
    for name in ("web", "cache")
]
SAFE = c.pool("quiet", ["m6i.xlarge"], node={"taints": None})


def headed(annotations=None, **spec):
    head = c.pod({"cpu": "1", "memory": "1Gi"}, annotations, tolerations=None, **spec)
    return c.ray(head=head)


ANYWHERE = headed(nodeSelector=None)

CASES = [
    case("gang-pod-unpinned", "warning", ANYWHERE, headed(c.PROTECTED, nodeSelector=None), GENERAL),
    case(
        "gang-pod-unpinned",
        "warning",
        ANYWHERE,
        headed(c.PROTECTED, nodeSelector={"pool": "quiet"}),
        [*GENERAL, SAFE],
    ),
]
