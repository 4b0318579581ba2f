"""Clusters on which a rule must say less than it does on one that looks much the same."""

from tests.rules.cases.case import BARE, KAI, VOLCANO, YUNIKORN
from tests.rules.cases.karmada import AGGREGATED, COMPONENTS, JOB, manager, placed
from tests.rules.cases.yunikorn import spark
from tests.rules.test_any_cluster import decided
from tests.support import clusters as c

REPACKING = [c.pool(disruption={"consolidationPolicy": None}), c.node_class()]
UNMARKED = c.pod(annotations=None, labels={"app": "train"})


def errors(objects):
    return [rule for rule, severity in decided(objects) if severity == "error"]


def sweep(template, pods):
    return c.edited(c.job(template, pods), "spec.completionMode", None)


def test_independent_pods_do_not_make_a_gang_pool():
    assert errors([*REPACKING, c.job(UNMARKED)]) == ["gang-pool-consolidation"]
    assert decided([*REPACKING, sweep(UNMARKED, 4)]) == []


def test_independent_pods_may_outnumber_their_queue_but_each_must_fit_it():
    assert errors([*KAI, c.job(c.kai_pod(), 50)]) == ["gang-fits-queue"]
    assert errors([*KAI, sweep(c.kai_pod(), 50)]) == []
    assert errors([*BARE, c.kai_queue(gpu=0), sweep(c.kai_pod(), 50)]) == ["gang-fits-queue"]


def test_a_disruption_budget_of_none_protects_a_gang():
    def budget(most, app="train"):
        spec = {"maxUnavailable": most, "selector": {"matchLabels": {"app": app}}}
        return c.obj("policy/v1", "PodDisruptionBudget", "train", "ml", spec=spec)

    cluster = [*REPACKING, c.job(UNMARKED)]
    assert errors([*cluster, budget(0)]) == []
    assert errors([*cluster, budget(1)]) == errors([*cluster, budget(0, "other")]) != []


def test_karmada_ignores_capacity_for_a_job_that_it_cannot_size():
    cluster = [*VOLCANO, JOB, placed(replicaScheduling=AGGREGATED)]
    assert errors([*cluster, manager(COMPONENTS)]) == ["karmada-capacity-on-karpenter"]
    assert errors([*cluster, manager()]) == []


def test_only_sparks_driver_gives_parameters():
    key = f"{c.YK}schedulingPolicyParameters"
    late = {"annotations": {key: "placeholderTimeoutInSeconds=1800"}}
    job = c.spark(batchScheduler="yunikorn", executor=late)
    warning = ("yk-timeout-covers-launch", "warning")
    assert warning in decided([*YUNIKORN, job])
    assert warning not in decided([*YUNIKORN, spark()])


def test_a_gang_that_finds_no_gpu_pool_raises_nothing_about_the_cpu_pool():
    cpu = c.pool("cpu", ["m6i.4xlarge"], limits={c.GPU: None})
    helper = c.edited(c.kai_pod(), "spec.nodeSelector.pool", "cpu")
    helper = c.edited(helper, "spec.containers.0.resources", {"requests": {"cpu": 1}})
    lost = c.edited(c.kai_pod(), "spec.tolerations", None)
    job = c.pytorch(template=lost, master=helper, policy={})
    assert decided([*KAI, cpu, job]) == [("gang-matches-pool", "error")]
