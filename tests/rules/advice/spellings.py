"""Names and labels that are nearly right, and pools of EKS Auto Mode."""

from pulumi_batchml.core.kube.objects import dig
from tests.rules.advice.edits import create, put, rewrite
from tests.rules.advice.scenes import in_cluster
from tests.rules.cases.case import VOLCANO
from tests.rules.cases.node_classes import auto_pool
from tests.support import clusters as c

LEAVE_AUTO_MODE = {
    "use a pool with an EC2NodeClass and expireAfter: Never, since EKS Auto Mode keeps no node for "
    "more than 21 days": create(c.pool(), c.node_class())
}


def move(reader):
    key, old, new = (reader.words[name] for name in ("key", "old", "new"))
    (job,) = reader.chosen
    put(new, {key: dig(job, *old.split(".")).pop(key)})(reader)


def on_auto_mode(rule, template):
    pool = c.edited(auto_pool("g5"), "spec.template.spec.expireAfter", "336h")
    return in_cluster(rule, [pool, *VOLCANO[2:], c.vcjob(template=template)])


ADVICE = {
    "gang-matches-pool": {
        "select <new> in place of <old>, which is the name of no type": rewrite("^<old>$", "<new>")
    },
    "kueue-kind-unmanaged": {"move <key> from <old> to <new>": move},
    "gang-pool-expiry": LEAVE_AUTO_MODE,
    "job-outlasts-node": LEAVE_AUTO_MODE,
}
SCENES = [
    on_auto_mode("gang-pool-expiry", c.pod()),
    on_auto_mode("job-outlasts-node", c.pod(annotations={}, activeDeadlineSeconds=30 * 86400)),
]
