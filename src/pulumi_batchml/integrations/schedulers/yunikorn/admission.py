"""What the guard does for YuniKorn: each gang stays whole, and in its own application."""

from pulumi_batchml.core.cel import BY_DAEMON_SET, NAMES_DAEMON_SET, PLACES_PODS, Check, literal
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.schedulers.guard_needs import GuardNeeds, ReconcilerNeeds, StatusHook
from pulumi_batchml.integrations.schedulers.yunikorn.keys import (
    YUNIKORN_APP_ID,
    YUNIKORN_NAME,
    YUNIKORN_PARAMETERS,
    YUNIKORN_PLACEHOLDER,
    YUNIKORN_QUEUE,
    YUNIKORN_TASK_GROUP,
    YUNIKORN_TASK_GROUPS,
)
from pulumi_batchml.plan.guard.team_checks import PREPARE


def _note(pod: str, key: str) -> str:
    return f"{pod}.?metadata.?annotations[?'{key}'].orValue('')"


def _is_placeholder(pod: str) -> str:
    return f"{_note(pod, YUNIKORN_PLACEHOLDER)} != ''"


def _changes(field: str) -> str:
    return f"dyn(object).{field} != dyn(oldObject).{field}"


_FORGET = StatusHook(
    "forget",
    conditions={
        "bound": "object.spec.?nodeName.orValue('') != ''",
        "has-task-groups": f"{_note('object', YUNIKORN_TASK_GROUPS)} != ''",
        "no-placeholder": f"!({_is_placeholder('object')})",
    },
    # YuniKorn takes an empty one for none.
    mutations=[
        f"Object{{metadata: Object.metadata{{annotations: {{'{YUNIKORN_TASK_GROUPS}': ''}}}}}}"
    ],
    clears=[YUNIKORN_TASK_GROUPS],
)

_HAS_TASK_GROUPS = Check(
    "([0] + variables.roles.map(r, r.?replicas.orValue(1))).sum() <= 1 || "
    f"variables.roles.exists(r, {_note('r.template', YUNIKORN_TASK_GROUPS)} != '')",
    f"This job has no task groups, so its pods would start one by one. {PREPARE}",
)

# YuniKorn clears a node for a DaemonSet's pod even with preemption off, and trusts its word for it.
_IS_NO_DAEMON = Check(
    f"request.kind.kind != 'Pod' || {BY_DAEMON_SET} || "
    f"variables.template.spec.?schedulerName.orValue('') != {literal(YUNIKORN_NAME)} || "
    f"!{NAMES_DAEMON_SET % 'object'}",
    "This pod names a DaemonSet as its owner, so YuniKorn would evict other pods for it. "
    "Fix: remove that owner reference",
)

_IS_OURS = f"request.kind.kind == 'Pod' && dyn(object).spec.schedulerName == '{YUNIKORN_NAME}'"
# With another image, a placeholder would run a program that no quota is charged for.
_MAKES_PLACEHOLDER = (
    f"{_IS_OURS} && (oldObject == null ? {_is_placeholder('dyn(object)')} : "
    f"{_changes(f'metadata.?annotations[?{literal(YUNIKORN_PLACEHOLDER)}]')} || "
    f"{_is_placeholder('dyn(oldObject)')} && {_changes('spec')})"
)
_CHANGES_APPLICATION = (
    f"{_IS_OURS} && oldObject != null && "
    f"!dyn(oldObject).spec.?schedulingGates.orValue([]).exists(g, g.name == '{labels.QUOTA_GATE}')"
    f" && {_changes(f'metadata.?labels[?{literal(YUNIKORN_APP_ID)}]')}"
)
_POD_CHECKS = (
    _IS_NO_DAEMON,
    Check(
        f"!({_MAKES_PLACEHOLDER}) || {PLACES_PODS}",
        "Only YuniKorn makes and changes placeholders, which no quota is charged for. "
        f"Fix: leave them, and the annotation {YUNIKORN_PLACEHOLDER}, to it",
    ),
    Check(
        f"!({_CHANGES_APPLICATION})",
        f"The gate has chosen this pod's application. Fix: leave the label {YUNIKORN_APP_ID} as is",
    ),
)


class LeafNeeds(GuardNeeds):
    """A pod may name any leaf below its team's queue, since the gate writes the right one."""

    def share_of(self, queue: str) -> str:
        return f"({queue} + '.').split('.')[1]"

    def listed_as(self, queue: str) -> str:
        return ".".join(queue.split(".")[:2])

    def pod_queue_check(self, share: str, in_group: str) -> tuple[str, str]:
        named = self.share_of(self.queue_in("variables.template"))
        return f"{named} == {share}", f"'root.' + {share}"


def needs_for(has_old_leaves: bool) -> GuardNeeds:
    return LeafNeeds(
        scheduler_name=YUNIKORN_NAME,
        queue_mark=("labels", YUNIKORN_QUEUE),
        group_annotation=YUNIKORN_TASK_GROUP,
        placeholders=f"{_is_placeholder('object')} && {PLACES_PODS}",
        status_hook=_FORGET,
        job_checks=[_HAS_TASK_GROUPS],
        pod_checks=_POD_CHECKS,
        pod_updates=[_MAKES_PLACEHOLDER, _CHANGES_APPLICATION],
        reconciler=ReconcilerNeeds(
            flags=["--old-leaves"] * has_old_leaves,
            pod_labels=[YUNIKORN_APP_ID, YUNIKORN_QUEUE],
            pod_annotations=[YUNIKORN_TASK_GROUPS, YUNIKORN_PARAMETERS],
        ),
    )
