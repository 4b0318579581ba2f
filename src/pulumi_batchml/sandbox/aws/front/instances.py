"""Instances, from their launch to their end. Each becomes a fake node."""

import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from moto.events.models import events_backends

from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.core.kube.objects import Manifest, manifest
from pulumi_batchml.sandbox.aws.account import ACCOUNT
from pulumi_batchml.sandbox.aws.front.nodes import Boot, node_of
from pulumi_batchml.sandbox.aws.front.wire import Call, Refusal, named, new_id

_NOT_FOUND = "InvalidInstanceID.NotFound"


@dataclass
class Instance:
    """`record` is as EC2 describes it."""

    record: Manifest
    region: str
    boot: Boot
    may_join: Callable[[], bool]
    since: float = field(default_factory=time.monotonic)
    has_joined: bool = False

    @property
    def state(self) -> str:
        return str(self.record["State"]["Name"])

    def enter(self, state: str) -> None:
        self.record["State"], self.since = {"Name": state}, time.monotonic()
        event = {
            "Source": "aws.ec2",
            "DetailType": "EC2 Instance State-change Notification",
            "Detail": json.dumps({"instance-id": self.record["InstanceId"], "state": state}),
        }
        events_backends[ACCOUNT][self.region].put_events([event])


class Instances:
    """Those that have ended stay listed, so that a test can see all that was ever bought."""

    def __init__(self, api: KubeApi) -> None:
        self._api = api
        self._all: dict[str, Instance] = {}
        self._seconds = {"pending": 3.0, "shutting-down": 2.0}

    def set_end_seconds(self, seconds: float) -> None:
        """A real GPU instance takes minutes, and holds its place in a reservation until then."""
        self._seconds["shutting-down"] = seconds

    def alive(self) -> list[Manifest]:
        return [one.record for one in self._all.values() if one.state != "terminated"]

    def launch(
        self, call: Call, boot: Boot, record: Manifest, may_join: Callable[[], bool]
    ) -> Manifest:
        """`record` has its subnet, and whatever else its launcher knows."""
        name, subnet = new_id("i"), call.ec2.get_subnet(record["SubnetId"])
        zone = {
            "AvailabilityZone": subnet.availability_zone,
            "AvailabilityZoneId": subnet.availability_zone_id,
        }
        record = record | {
            "InstanceId": name,
            "InstanceType": boot.machine.name,
            "PrivateDnsName": f"{name}.{call.region}.compute.internal",
            "VpcId": subnet.vpc_id,
            "Placement": record.get("Placement", {}) | zone,
            "LaunchTime": datetime.now(UTC),
            "State": {"Name": "pending"},
        }
        self._all[name] = Instance(record, call.region, boot, may_join)
        return record

    def end(self, names: Iterable[str], at_once: bool = False) -> None:
        for instance in (self._all[name] for name in names):
            if instance.state in ("pending", "running"):
                instance.enter("shutting-down")
            if at_once and instance.state != "terminated":
                self._remove(instance)

    def tick(self) -> None:
        for instance in self._all.values():
            is_due = time.monotonic() - instance.since >= self._seconds.get(instance.state, 0)
            if is_due and instance.state == "pending":
                instance.enter("running")
            elif is_due and instance.state == "shutting-down":
                self._remove(instance)
            if instance.state == "running" and not instance.has_joined and instance.may_join():
                with suppress(ApiError):  # The next tick tries again.
                    self._api.create(node_of(instance.record, instance.boot))
                    instance.has_joined = True

    def refuse_if_used(self, resource: str, uses: Callable[[Manifest], bool]) -> None:
        for record in filter(uses, self.alive()):
            raise Refusal("DependencyViolation", f"{record['InstanceId']} still uses {resource}")

    def ec2_describe_instances(self, call: Call) -> Manifest:
        found = call.filtered(
            self._named(call.params.get("InstanceIds", ())),
            instance_id="InstanceId",
            instance_state_name="State.Name",
        )
        return {"Reservations": [{"Instances": [record]} for record in found]}

    def ec2_describe_instance_status(self, _: Call) -> Manifest:
        return {"InstanceStatuses": []}

    def ec2_terminate_instances(self, call: Call) -> Manifest:
        records = self._named(call.params["InstanceIds"])
        self.end(call.params["InstanceIds"])
        changes = [{"InstanceId": r["InstanceId"], "CurrentState": r["State"]} for r in records]
        return {"TerminatingInstances": changes}

    def ec2_create_tags(self, call: Call) -> Manifest | None:
        if not call.params["Resources"][0].startswith("i-"):
            return None
        for record in self._named(call.params["Resources"]):
            by_key = {tag["Key"]: tag for tag in (*record["Tags"], *call.params["Tags"])}
            record["Tags"] = list(by_key.values())
        return {}

    def ec2_delete_subnet(self, call: Call) -> None:
        subnet = call.params["SubnetId"]
        self.refuse_if_used(subnet, lambda record: record["SubnetId"] == subnet)

    def ec2_delete_security_group(self, call: Call) -> None:
        group = {"GroupId": call.params["GroupId"]}
        self.refuse_if_used(group["GroupId"], lambda record: group in record["SecurityGroups"])

    def _named(self, names: Iterable[str]) -> list[Manifest]:
        return named({name: one.record for name, one in self._all.items()}, names, _NOT_FOUND)

    def _remove(self, instance: Instance) -> None:
        with suppress(ApiError):  # The next tick tries again.
            # As EKS's cloud controller does.
            self._api.delete(manifest("v1", "Node", instance.record["PrivateDnsName"]))
            instance.enter("terminated")
