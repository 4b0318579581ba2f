"""What the components share: registering a Part in order, and reporting faults."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pulumi

from pulumi_batchml.check.rules.finding import Finding
from pulumi_batchml.check.waivers import unwaived
from pulumi_batchml.components import log
from pulumi_batchml.components.access_entries import named, waits_for_names
from pulumi_batchml.components.claim import Claim, claim_of
from pulumi_batchml.components.late_values import LateValues
from pulumi_batchml.components.mocks import is_mocked
from pulumi_batchml.components.resources import register
from pulumi_batchml.components.state import state_at_start
from pulumi_batchml.components.takeover_precondition import (
    deletes_no_adopted_namespace,
    takes_only_its_own_through,
)
from pulumi_batchml.core.kube.objects import reference
from pulumi_batchml.core.model.plan import AwsResource, Item, Part, Plan
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.spec.base import Spec
from pulumi_batchml.spec.parse import SpecT

PACKAGE = "batchml"
ANY_KUBERNETES_TYPE = "kubernetes:core/v1:Pod"
ANY_AWS_TYPE = "aws:ec2/vpc:Vpc"
"""Pulumi finds a package's provider by the token of one of its resources."""

Access = tuple[Any, Any]
"""A kubeconfig and a context, as Inputs. None stands for kubectl's."""
Registered = pulumi.CustomResource | pulumi.Output[pulumi.CustomResource]


@contextmanager
def reported() -> Iterator[None]:
    """Has Pulumi print our errors without a traceback."""
    try:
        yield
    except BatchmlError as error:
        raise log.failure(str(error)) from None


def warn(findings: Iterable[Finding]) -> None:
    with reported():
        for finding in unwaived(findings, Path()):
            log.warn(finding)


def provider_access(provider: pulumi.ProviderResource | None) -> Access:
    """Its kubeconfig and context, or those of the default provider."""
    if provider is None:
        config = pulumi.Config("kubernetes")
        return config.get_secret("kubeconfig"), config.get("context")
    return getattr(provider, "kubeconfig", None), getattr(provider, "context", None)


class _ByComponent(type):
    def __instancecheck__(cls, instance: object) -> bool:
        """A platform's pool is a GangPool to users' transformations, and so on."""
        is_its_part = getattr(instance, "__dict__", {}).get("_component") == cls.__name__
        return is_its_part or super().__instancecheck__(instance)


class PartComponent(pulumi.ComponentResource, metaclass=_ByComponent):
    """A component whose children are one Part of a Plan. It renders nothing.

    A subclass says how one kind of part is registered, and a platform builds its parts with those.
    The public component under each has its own part rendered first. `access` is a platform's way
    to its cluster, and `claim` is that of the platform or federation whose part it is.
    """

    def __init__(
        self,
        name: str,
        part: Part,
        spec: Spec | None,
        opts: pulumi.ResourceOptions | None,
        late: LateValues | None = None,
        after: Sequence["PartComponent"] = (),
        access: Access | None = None,
        claim: Claim | None = None,
    ) -> None:
        late = late or LateValues()
        if spec and not late.owner:  # An owner has checked its whole spec.
            late.check(spec, f"{part.component} {name}")
        # Registered as inputs, so that a policy can refuse before any child exists.
        inputs = {"spec": late.resolve(spec.as_config())} if spec else {}
        kind = f"{PACKAGE}:index:{part.component}"
        self._claim = claim or claim_of(kind, name, opts, state_at_start())
        if claim is None:
            deletes_no_adopted_namespace(Plan((part,)), self._claim)
            inputs |= self._claim.inputs
        opts = pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(depends_on=[*after]))
        self._component = part.component
        super().__init__(kind, name, inputs, opts)
        self._prefix, self._name_in_cluster, self._spec, self._late = name, part.name, spec, late
        late.owner = late.owner or self
        self._platform_access = access
        self._objects: dict[str, pulumi.CustomResource] = {}
        self._promise(self._late)
        part = self._completed(part)
        earlier = list(dict.fromkeys(last for other in after for last in other._last_stage))
        checks = [] if claim else self._takes_only_its_own(part)
        for stage in filter(None, part.stages):
            child_opts = pulumi.ResourceOptions(parent=self, depends_on=[*earlier, *checks])
            if waits_for_names(stage):
                earlier = self._register_once_named(stage, child_opts)
            else:
                earlier = [self._register(item, child_opts) for item in stage]
        self._last_stage: list[Registered] = earlier
        ready = pulumi.Output.all(*(resource.urn for resource in earlier))
        self.register_outputs(self._outputs(part, ready))

    def _takes_only_its_own(self, part: Part) -> list[pulumi.Output[Any]]:
        if is_mocked() or not (plan := Plan((part,))).objects():
            return []
        provider = self.get_provider(ANY_KUBERNETES_TYPE)
        return [takes_only_its_own_through(provider, plan, self._claim)]

    def _register(self, item: Item, opts: pulumi.ResourceOptions) -> pulumi.CustomResource:
        prefix, opts = self._prefix_of(item), opts.merge(self._options(item))
        resource = register(prefix, item, self._late.resolve, opts, self._claim.owner.name)
        if isinstance(item, dict):
            self._objects[reference(item)] = resource
        elif isinstance(item, AwsResource):
            self._late.resources[item.name] = resource
        return resource

    def _register_once_named(
        self, stage: Sequence[Any], opts: pulumi.ResourceOptions
    ) -> list[Registered]:
        async def register_all(_: None) -> Any:
            # It waits for the checks of the spec's Outputs. To derive from it would make a cycle.
            await self.urn.future()
            return [self._register(item, opts) for item in await named(stage)]

        made: pulumi.Output[Any] = pulumi.Output.from_input(None).apply(register_all)
        # There are fewer if two Outputs turn out to be one ARN.
        return [made.apply(partial(_cyclic, index)) for index in range(len(stage))]

    def _completed(self, part: Part) -> Part:
        """The part as it is registered, now that the component has its providers."""
        return part

    def _prefix_of(self, item: Item) -> str:
        """How its resource's name begins."""
        return self._prefix

    def _options(self, item: Item) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions()

    def _secret_data(self, name: str) -> pulumi.Output[dict[str, str]]:
        """What one of its Secrets holds in the cluster."""
        data: pulumi.Output[dict[str, str]] = vars(self._objects[f"Secret/{name}"])["data"]
        return data

    def _promise(self, late: LateValues) -> None:
        """Says how to make the late values that only this component knows."""

    def _outputs(self, part: Part, ready: pulumi.Output[Any]) -> dict[str, Any]:
        """`ready` depends on the last stage, so what derives from it waits for the whole part."""
        return {}


def _cyclic(index: int, resources: Sequence[pulumi.CustomResource]) -> pulumi.CustomResource:
    return resources[index % len(resources)]


def specs_of(
    parts: Sequence[PartComponent] | Mapping[str, SpecT], model: type[SpecT]
) -> dict[str, SpecT]:
    """Specs by name, whether the caller gave components or specs."""
    if isinstance(parts, Mapping):
        return dict(parts)
    return {part._name_in_cluster: model.model_validate(part._spec) for part in parts}
