"""The calls by which Karpenter buys instances."""

from collections.abc import Callable

from pulumi_batchml.core.kube.objects import Manifest, dig, without_none
from pulumi_batchml.plan.render.sandbox import made_up_price
from pulumi_batchml.sandbox.aws.front.capacity import Capacity
from pulumi_batchml.sandbox.aws.front.instances import Instances
from pulumi_batchml.sandbox.aws.front.nodes import boot_from
from pulumi_batchml.sandbox.aws.front.offers import Offers
from pulumi_batchml.sandbox.aws.front.wire import Call, Refusal, new_id


class Fleets:
    """A fleet takes its cheapest choice that has room, and reports each that had none."""

    def __init__(
        self,
        instances: Instances,
        capacity: Capacity,
        offers: Offers,
        admits_nodes_of: Callable[[str], bool],
    ) -> None:
        self._instances, self._capacity, self._offers = instances, capacity, offers
        self._admits_nodes_of = admits_nodes_of

    def ec2_run_instances(self, call: Call) -> None:
        if not call.params.get("DryRun"):
            raise Refusal("UnsupportedOperation", "The local AWS launches only fleets")
        raise Refusal("DryRunOperation", "Request would have succeeded")

    def ec2_describe_launch_template_versions(self, call: Call) -> None:
        """moto adds a template's own tags to those of its launches, which would show as drift."""
        for template in call.ec2.launch_templates.values():
            given = template.latest_version().data.get("TagSpecifications", [])
            given[:] = [one for one in given if one["ResourceType"] != "launch-template"]

    def ec2_create_fleet(self, call: Call) -> Manifest:
        if call.params.get("DryRun"):
            raise Refusal("DryRunOperation", "Request would have succeeded")
        choices = [
            {"LaunchTemplateSpecification": config["LaunchTemplateSpecification"], "Overrides": one}
            for config in call.params["LaunchTemplateConfigs"]
            for one in config["Overrides"]
        ]
        machines = self._offers.machines
        choices.sort(key=lambda one: made_up_price(machines[one["Overrides"]["InstanceType"]]))
        wanted = call.params["TargetCapacitySpecification"]["TotalTargetCapacity"]
        launched: list[Manifest] = []
        errors: list[Manifest] = []
        for choice in choices:
            name = choice["LaunchTemplateSpecification"]["LaunchTemplateName"]
            template = call.ec2.get_launch_template_by_name(name).latest_version().data
            place, about = choice["Overrides"], {"LaunchTemplateAndOverrides": choice}
            kind, zone = place["InstanceType"], place["AvailabilityZone"]
            reservation = _reservation_in(template)
            while len(launched) < wanted:
                if code := self._capacity.refusal(call.tags("instance"), zone, reservation):
                    text = f"The local AWS has no more {kind} in {zone}."
                    errors.append(about | {"ErrorCode": code, "ErrorMessage": text})
                    break
                made = [self._launch(call, template, place)]
                launched.append(about | {"InstanceIds": made, "InstanceType": kind})
        return {"FleetId": new_id("fleet"), "Instances": launched, "Errors": errors}

    def _launch(self, call: Call, template: Manifest, place: Manifest) -> str:
        market = call.params["TargetCapacitySpecification"]["DefaultTargetCapacityType"]
        interfaces = template.get("NetworkInterfaces") or [{}]
        groups = template.get("SecurityGroupIds") or interfaces[0]["Groups"]
        record = {
            "SubnetId": place["SubnetId"],
            "ImageId": place.get("ImageId") or template["ImageId"],
            "SecurityGroups": [{"GroupId": group} for group in groups],
            "NetworkInterfaces": [{"InterfaceType": n.get("InterfaceType")} for n in interfaces],
            "Placement": template.get("Placement"),
            "Tags": call.tags("instance"),
            "InstanceLifecycle": None if market == "on-demand" else market,
            "SpotInstanceRequestId": new_id("sir") if market == "spot" else None,
            "CapacityReservationId": _reservation_in(template),
            "CapacityReservationSpecification": template.get("CapacityReservationSpecification"),
        }
        profile = call.iam.get_instance_profile(template["IamInstanceProfile"]["Name"])
        launched = self._instances.launch(
            call,
            boot_from(template, self._offers.machines[place["InstanceType"]]),
            without_none(record),
            lambda: any(self._admits_nodes_of(role.arn) for role in profile.roles),
        )
        return str(launched["InstanceId"])


def _reservation_in(template: Manifest) -> str | None:
    target = dig(template, "CapacityReservationSpecification", "CapacityReservationTarget")
    name: str | None = dig(target, "CapacityReservationId")
    return name
