"""Where EC2 has room: reservations, placement groups, and shortages that a user asks for."""

from datetime import UTC, datetime, timedelta

from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.model import labels
from pulumi_batchml.sandbox.aws.account import ACCOUNT
from pulumi_batchml.sandbox.aws.front.instances import Instances
from pulumi_batchml.sandbox.aws.front.wire import Call, named, new_id
from pulumi_batchml.spec.zone_names import pool_of

_BLOCK_LENGTH = timedelta(days=14)


class Capacity:
    """Without a shortage, EC2 has as many of a type as are asked for."""

    def __init__(self, instances: Instances) -> None:
        self._instances = instances
        self._reservations: dict[str, Manifest] = {}
        self._groups: dict[str, Manifest] = {}
        self._limits: dict[tuple[str, str | None], int | None] = {}

    def reserve(self, record: Manifest) -> None:
        """Makes or changes a reservation, from the fields by which EC2 describes it."""
        now = datetime.now(UTC)
        usual = {"OwnerId": ACCOUNT, "State": "active", "InstanceMatchCriteria": "targeted"}
        dates = {"StartDate": now}
        if record.get("ReservationType") == "capacity-block":
            dates["EndDate"] = now + _BLOCK_LENGTH
        name = record["CapacityReservationId"]
        self._reservations[name] = self._reservations.get(name, {**usual, **dates}) | record

    def limit(self, pool: str, most: int | None, zone: str | None = None) -> None:
        """EC2 has only that many instances for a pool, or in one of its zones. None lifts that."""
        self._limits[pool, zone] = most

    def refusal(self, tags: list[Manifest], zone: str, reservation: str | None) -> str | None:
        """EC2's code, if it has no room for one more instance with those tags."""
        if reservation:
            found = self._reservations[reservation]
            if found["State"] != "active" or not self._free_in(found):
                return "ReservationCapacityExceeded"
        pool, alive = _pool_in(tags), self._instances.alive()
        zones = [
            one["Placement"]["AvailabilityZone"] for one in alive if _pool_in(one["Tags"]) == pool
        ]
        for place, taken in ((None, len(zones)), (zone, zones.count(zone))):
            if (most := self._limits.get((pool, place))) is not None and taken >= most:
                return "InsufficientInstanceCapacity"
        return None

    def ec2_describe_capacity_reservations(self, call: Call) -> Manifest:
        ids = call.params.get("CapacityReservationIds", ())
        found = named(self._reservations, ids, "InvalidCapacityReservationId.NotFound")
        records = (one | {"AvailableInstanceCount": self._free_in(one)} for one in found)
        return {"CapacityReservations": call.filtered(records, state="State", owner_id="OwnerId")}

    def ec2_create_placement_group(self, call: Call) -> Manifest:
        name = call.params["GroupName"]
        self._groups[name] = {
            "GroupName": name,
            "GroupId": new_id("pg"),
            "GroupArn": call.arn(f"placement-group/{name}"),
            "Strategy": call.params["Strategy"],
            "State": "available",
            "Tags": call.tags("placement-group"),
        }
        return {"PlacementGroup": self._groups[name]}

    def ec2_describe_placement_groups(self, call: Call) -> Manifest:
        names = call.params.get("GroupNames", ())
        found = named(self._groups, names, "InvalidPlacementGroup.Unknown")
        ids = call.params.get("GroupIds")
        wanted = (one for one in found if ids is None or one["GroupId"] in ids)
        return {"PlacementGroups": call.filtered(wanted, state="State", group_name="GroupName")}

    def ec2_delete_placement_group(self, call: Call) -> Manifest:
        (group,) = named(self._groups, [call.params["GroupName"]], "InvalidPlacementGroup.Unknown")
        self._instances.refuse_if_used(
            group["GroupName"], lambda one: dig(one, "Placement", "GroupId") == group["GroupId"]
        )
        del self._groups[group["GroupName"]]
        return {}

    def ec2_create_tags(self, call: Call) -> Manifest | None:
        return self._retag(call, call.params["Tags"])

    def ec2_delete_tags(self, call: Call) -> Manifest | None:
        return self._retag(call, [])

    def _retag(self, call: Call, added: list[Manifest]) -> Manifest | None:
        keys = {tag["Key"] for tag in call.params["Tags"]}
        groups = [g for g in self._groups.values() if g["GroupId"] in call.params["Resources"]]
        for group in groups:
            group["Tags"] = [tag for tag in group["Tags"] if tag["Key"] not in keys] + added
        return {} if groups else None

    def _free_in(self, reservation: Manifest) -> int:
        used = [one.get("CapacityReservationId") for one in self._instances.alive()]
        total: int = reservation["TotalInstanceCount"]
        return max(total - used.count(reservation["CapacityReservationId"]), 0)


def _pool_in(tags: list[Manifest]) -> str:
    return next((pool_of(tag["Value"]) for tag in tags if tag["Key"] == labels.NODE_POOL), "")
