"""Holding a strict team's pods to the baseline Pod Security Standard, less its exceptions.

Kubernetes' own admission has no exception for one control, and does not see a job, whose pods would
be refused in silence while it holds its quota.

The CEL of Kubernetes 1.30 cannot flatten a list, so an object's templates are a list of lists.
"""

import json
from collections.abc import Sequence

from pulumi_batchml.core import cel
from pulumi_batchml.core.cel import Check, by_kind, literal
from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.kube import pod_security as standard
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.kube.placement import HOSTNAME
from pulumi_batchml.core.kube.pod_security import CONTAINER_CONTROLS, EACH, POD_CONTROLS, Control
from pulumi_batchml.core.kube.shapes import REQUIRED
from pulumi_batchml.core.model import labels
from pulumi_batchml.plan.guard.python_pod import PREFERRED
from pulumi_batchml.plan.guard.team_checks import TEAM

_EXCEPTIONS = f"({TEAM['notes']})[?'{labels.EXCEPTIONS}'].orValue('').split(', ')"
_ANNOTATIONS = "t.?metadata.?annotations.orValue({})"
_CONTAINERS = " + ".join(f"t.?spec.?{key}.orValue([])" for key in standard.CONTAINER_LISTS)
_CONTAINER_NAME = "(h.?name.orValue('') == '' ? 'A container' : 'Container ' + h.name)"


def baseline_policies(kinds: Sequence[JobKind]) -> list[Manifest]:
    targets = {**cel.ALL_POD_MAKERS, "": ["pods/ephemeralcontainers", *cel.ALL_POD_MAKERS[""]]}
    policies = _policy("team-baseline-pods", targets, f"[[dyn({cel.POD_TEMPLATE})]]")
    if kinds:
        templates = by_kind(kinds, map(_templates_of, kinds))
        policies += _policy("team-baseline-jobs", cel.job_targets(kinds), templates)
    return policies


def _templates_of(kind: JobKind) -> str:
    view = kind.admission_view()
    of_roles = f"({view.roles}).map(r, dyn(r.?template.orValue({{}})))"
    return f"[dyn({of_roles})] + {view.other_templates}"


def _policy(name: str, targets: cel.Targets, templates: str) -> list[Manifest]:
    variables = {
        "exceptions": _EXCEPTIONS,
        "templates": templates,
        "formerTemplates": cel.of_old_object(templates),
        "pods": "variables.templates.map(ts, ts.map(t, t.?spec.orValue({})))",
        "containers": f"variables.templates.map(ts, ts.map(t, {_CONTAINERS}))",
        "settings": _settings("variables.templates"),
        "formerSettings": _settings("variables.formerTemplates"),
        # Or an object from before this policy could not be scaled down, or lose its finalizers.
        "isAsBefore": "oldObject != null && variables.settings == variables.formerSettings",
    }
    checks = [
        _apparmor_annotations(),  # First: the API server copies between them and the field.
        *(_check(control, "pods", ("ps", "h"), "'A pod'") for control in POD_CONTROLS),
        *(
            _check(control, "containers", ("ps", "cs", "h"), _CONTAINER_NAME)
            for control in CONTAINER_CONTROLS
        ),
        _affinity_in_namespace(),
    ]
    policy, binding = cel.policy(
        name, targets, in_teams=True, variables=variables, checks=checks, when="true"
    )
    selector = policy["spec"]["matchConstraints"]["namespaceSelector"]
    selector["matchLabels"] = {labels.ISOLATION: "strict"}
    return [policy, binding]


def _check(control: Control, variable: str, levels: Sequence[str], holder: str) -> Check:
    """`levels` names the items of `variable` at each depth, down to `h`, which has the field."""
    lists = [f"variables.{variable}", *levels]
    is_allowed = f"v in {json.dumps(control.allowed)}" if control.allowed else "false"
    if control.excepted_values:
        is_allowed += f" || v in {literal(control.excepted_values)} && v in variables.exceptions"
    holds = f"{_values(control)}.all(v, {is_allowed})"
    if EACH not in control.steps:  # The API server takes long over each loop.
        unset = json.dumps(control.allowed[0])
        holds = f"h.?{'.?'.join(control.steps)}.orValue({unset}) in {json.dumps(control.allowed)}"
    said = f"{_values(control)}.map(v, !({is_allowed}), {holder} + {_refusal(control)} + '\\n')"
    for outer, item in reversed(list(zip(lists, levels, strict=False))):
        holds, said = f"{outer}.all({item}, {holds})", f"{outer}.map({item}, {said}.join())"
    if control.exception:
        holds = f"{literal(control.exception)} in variables.exceptions || {holds}"
    return Check(f"{holds} || variables.isAsBefore", f"{{{said}.join().split('\\n', 2)[0]}}")


def _values(control: Control) -> str:
    """Those that `h` has for the field."""
    before, is_list, after = ".?".join(["h", *control.steps]).partition(f".?{EACH}")
    if not is_list:
        return f"[?{before}]"
    items = f"{before}.orValue([])"
    return f"{items}.map(i, i{after}.hasValue(), i{after}.value())" if after else items


def _refusal(control: Control) -> str:
    """What follows the name of the holder, for its value `v`."""
    team = f"namespaceObject.metadata.labels['{labels.TEAM}']"
    pieces = [literal(f" has {control.field.replace(EACH, '')}")]
    if control.allowed:
        pieces += ["': '", "string(v)"]
    pieces.append(literal(f", which isolation: strict forbids. Fix: {control.fix}"))
    ask = f"', or add ' + %s + ' to teams.' + {team} + '.exceptions'"
    if control.exception:
        pieces.append(ask % literal(control.exception))
    if control.excepted_values:
        pieces.append(f"(v in {literal(control.excepted_values)} ? {ask % 'v'} : '')")
    return " + ".join(pieces)


def _apparmor_annotations() -> Check:
    return Check(
        f"variables.templates.all(ts, ts.all(t, {_lifted_profiles()}.size() == 0)) || "
        "variables.isAsBefore",
        f"A pod lifts AppArmor with an annotation {standard.APPARMOR_ANNOTATION}CONTAINER or "
        "securityContext.appArmorProfile.type, which isolation: strict forbids. Fix: remove it",
    )


def _affinity_in_namespace() -> Check:
    """One pod with affinity across namespaces could keep every other team's out of a zone."""
    is_local = "t.?namespaces.orValue([]).size() == 0 && !t.?namespaceSelector.hasValue()"
    is_about_tenants = (
        f"t.?topologyKey.orValue('') == '{HOSTNAME}' && "
        "t.?labelSelector.?matchExpressions.orValue([])"
        f".exists(e, e.key == '{labels.TENANT}' && e.operator == 'Exists')"
    )
    holds = [
        f"h.affinity.?{kind}.?{REQUIRED}.orValue([]).all(t, {allowed}) && "
        f"h.affinity.?{kind}.?{PREFERRED}.orValue([])"
        f".all(w, [w.podAffinityTerm].all(t, {is_local}))"
        for kind, allowed in (
            ("podAffinity", is_local),
            ("podAntiAffinity", f"{is_local} || {is_about_tenants}"),
        )
    ]
    return Check(
        f"variables.pods.all(ps, ps.all(h, !h.?affinity.hasValue() || {' && '.join(holds)})) || "
        "variables.isAsBefore",
        "A pod names namespaces in its pod affinity or anti-affinity, which isolation: strict "
        "forbids. Fix: remove namespaces and namespaceSelector from that term",
    )


def _lifted_profiles() -> str:
    """The annotations of `t` that lift AppArmor."""
    profile = f"{_ANNOTATIONS}[k]"
    return (
        f"{_ANNOTATIONS}.filter(k, k.startsWith('{standard.APPARMOR_ANNOTATION}') && "
        f"!({profile} in ['', '{standard.APPARMOR_DEFAULT}']) && "
        f"!{profile}.startsWith('{standard.APPARMOR_LOCAL}'))"
    )


def _settings(templates: str) -> str:
    """All that is judged, and the images, since a new one is new code with the old rights."""

    def of_holder(controls: Sequence[Control], *others: str) -> str:
        return f"[{', '.join(f'dyn({one})' for one in (*map(_values, controls), *others))}]"

    pod = f"[t.?spec.orValue({{}})].map(h, {of_holder(POD_CONTROLS)})"
    containers = f"({_CONTAINERS}).map(h, {of_holder(CONTAINER_CONTROLS, '[?h.?image]')})"
    # Only a count, since a map's keys come in no fixed order.
    apparmor = f"[[dyn({_lifted_profiles()}.size())]]"
    return f"{templates}.map(ts, ts.map(t, {pod} + {containers} + {apparmor}))"
