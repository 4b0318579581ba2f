"""The policies that Pulumi runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pulumi

from pulumi_batchml.check.waivers import waivers_for
from pulumi_batchml.errors import InputError
from pulumi_batchml.messages import shown

try:
    import psutil
    import pulumi_policy as sdk
except ImportError:
    raise SystemExit(  # Pulumi shows what the pack prints, and this has no traceback.
        "the policy pack needs pulumi-policy and psutil\n"
        "  fix: install pulumi-batchml again with its extra, as in pip install '.[policy]'"
    ) from None

from pulumi_batchml.policy.evaluation import PackSettings, Violation, violations, violations_alone
from pulumi_batchml.policy.resources import Resource, has_unknowns
from pulumi_batchml.spec.parse import parse_spec

_SETTINGS_SCHEMA = {
    "waivers": {"type": "array"},
    "gangPools": {"type": "array"},
    "complete": {"type": "boolean"},
    "levels": {"type": "object"},
}


def serve(name: str, *, strict: bool = False) -> None:
    """Runs the pack until Pulumi ends it. With `strict`, warnings block too."""
    # The SDK would unwrap secrets, after which nothing tells them from other values.
    sdk.policy.deserialize_properties = lambda props, *_: {"wire": _Sealed(props)}  # type: ignore[attr-defined]
    run = _Run(strict)
    mandatory, advisory = sdk.EnforcementLevel.MANDATORY, sdk.EnforcementLevel.ADVISORY
    sdk.PolicyPack(
        name,
        policies=[
            sdk.ResourceValidationPolicy(
                "settings",
                "The pack's levels and waivers must be valid.",
                run.note,
                mandatory,
                sdk.PolicyConfigSchema(properties=_SETTINGS_SCHEMA),
            ),
            sdk.ResourceValidationPolicy(
                "each-resource",
                "A resource that is wrong in itself is not created, even with no preview.",
                run.judge_alone,
                mandatory,
            ),
            sdk.StackValidationPolicy(
                "gangs-can-run", "Each gang can start, and is not evicted.", run.block, mandatory
            ),
            sdk.StackValidationPolicy(
                "gang-advice", "What depends on use, or is not known yet.", run.advise, advisory
            ),
        ],
    )


class _Sealed:
    """The SDK's proxies pass an object of an unknown class through untouched."""

    def __init__(self, props: Mapping[str, Any]) -> None:
        self.props = props


class _Run:
    """Pulumi gives config to one policy only, so the first keeps it for the others."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._settings: PackSettings | None = None
        self._inputs: dict[str, Resource] = {}
        self._violations: list[Violation] | None = None

    def note(self, args: sdk.ResourceValidationArgs, report: Any) -> None:
        # A stack policy is given outputs, which in a preview may lack what the inputs have.
        if (resource := _resource(args)).is_relevant:
            self._inputs[args.urn] = resource
        if self._settings is None:
            self._settings = PackSettings()
            try:
                own = parse_spec(PackSettings, dict(args.get_config()), "settings")
                waivers = (*own.waivers, *waivers_for(_folder_of_engine()))
                self._settings = own.model_copy(update={"waivers": waivers})
            except InputError as error:
                report(shown(error))

    def judge_alone(self, args: sdk.ResourceValidationArgs, report: Any) -> None:
        resource = _resource(args)
        if resource.is_relevant and not pulumi.runtime.is_dry_run():
            for violation in violations_alone(resource, self._settings or PackSettings()):
                report(violation.message)

    def block(self, args: sdk.StackValidationArgs, report: Any) -> None:
        self._report(args, report, mandatory=True)

    def advise(self, args: sdk.StackValidationArgs, report: Any) -> None:
        self._report(args, report, mandatory=False)

    def _report(self, args: sdk.StackValidationArgs, report: Any, mandatory: bool) -> None:
        if self._violations is None:
            resources = (self._inputs.get(one.urn) or _resource(one) for one in args.resources)
            relevant = [resource for resource in resources if resource.is_relevant]
            self._violations = violations(relevant, self._settings or PackSettings(), self._strict)
        for violation in self._violations:
            if violation.is_mandatory is mandatory:
                report(violation.message, violation.urn)


def _folder_of_engine() -> Path:
    """Pulumi runs a pack in the pack's own folder, and does not tell it the project's."""
    engines = (one for one in psutil.Process().parents() if Path(one.name()).stem == "pulumi")
    return next((Path(engine.cwd()) for engine in engines), Path())


def _resource(seen: sdk.ResourceValidationArgs | sdk.PolicyResource) -> Resource:
    provider, wire = seen.provider, seen.props["wire"].props
    is_known = provider is None or not has_unknowns(provider.props["wire"].props)
    provider_urn = provider.urn if provider else None
    return Resource(seen.urn, seen.resource_type, seen.name, wire, provider_urn, is_known)
