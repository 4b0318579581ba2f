"""EKS, most of which moto lacks. Every cluster's endpoint is the sandbox's one API server."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.sandbox.aws.account import caller_role
from pulumi_batchml.sandbox.aws.front.cluster_parts import ClusterParts
from pulumi_batchml.sandbox.aws.front.wire import Call, Refusal, new_id


class _Kind(NamedTuple):
    reply: str
    id: str
    arn: str
    listing: str


_KINDS = {
    "Cluster": _Kind("cluster", "name", "arn", "clusters"),
    "Nodegroup": _Kind("nodegroup", "nodegroupName", "nodegroupArn", "nodegroups"),
    "Addon": _Kind("addon", "addonName", "addonArn", "addons"),
    "AccessEntry": _Kind("accessEntry", "principalArn", "accessEntryArn", "accessEntries"),
    "PodIdentityAssociation": _Kind("association", "associationId", "associationArn", ""),
}
_OPERATION = re.compile(
    rf"(Create|Describe|Update|Delete|List)({'|'.join(_KINDS)})(?:s|Config|Version)?"
)
_ADMIN = "cluster-access-policy/AmazonEKSClusterAdminPolicy"


class Eks:
    """Keeps each resource as it was asked for, and is done with every change at once."""

    def __init__(self, parts: ClusterParts) -> None:
        self._parts = parts
        self._records: dict[tuple[str, str], dict[str, Manifest]] = defaultdict(dict)
        """By kind and cluster, and then by id."""

    def every(self, kind: str) -> Iterator[Manifest]:
        return (r for key, held in self._records.items() if key[0] == kind for r in held.values())

    def admits_nodes_of(self, role: str) -> bool:
        entries = self.every("AccessEntry")
        return any((one["principalArn"], one["type"]) == (role, "EC2_LINUX") for one in entries)

    def is_administered_by_caller(self, cluster: str, region: str) -> bool:
        entry = self._records["AccessEntry", cluster].get(caller_role(region), {})
        return any(arn.endswith(_ADMIN) for arn in entry.get("policies", ()))

    def eks_any(self, call: Call) -> Manifest:
        operation = call.operation.replace("Entries", "Entrys")
        if (match := _OPERATION.fullmatch(operation)) is None:
            raise Refusal("InvalidRequestException", f"The local AWS lacks {call.operation}")
        verb, name = match.groups()
        kind, cluster = _KINDS[name], call.params.get("clusterName", "")
        if cluster:
            self._find("Cluster", "", cluster)
        held = self._records[name, cluster]
        if verb == "List":
            return {kind.listing: [*held], "associations": [*held.values()]}
        if verb == "Create":
            return {kind.reply: self._create(call, name)}
        record = self._find(name, cluster, call.params[kind.id])
        if verb == "Update":
            self._parts.update(call, name, record)
        elif verb == "Delete":
            self._delete(call, name, record)
        return {kind.reply: record, "update": {"id": new_id("update"), "status": "InProgress"}}

    def eks_describe_update(self, call: Call) -> Manifest:
        return {"update": {"id": call.params["updateId"], "status": "Successful"}}

    def eks_associate_access_policy(self, call: Call) -> Manifest:
        now = datetime.now(UTC)
        policy: Manifest = call.params | {"associatedAt": now, "modifiedAt": now}
        self._policies(call)[policy["policyArn"]] = policy
        return call.params | {"associatedAccessPolicy": policy}

    def eks_list_associated_access_policies(self, call: Call) -> Manifest:
        return call.params | {"associatedAccessPolicies": [*self._policies(call).values()]}

    def eks_disassociate_access_policy(self, call: Call) -> Manifest:
        self._policies(call).pop(call.params["policyArn"], None)
        return {}

    def eks_tag_resource(self, call: Call) -> Manifest:
        self._tags(call).update(call.params["tags"])
        return {}

    def eks_untag_resource(self, call: Call) -> Manifest:
        for key in call.params["tagKeys"]:
            self._tags(call).pop(key, None)
        return {}

    def eks_list_tags_for_resource(self, call: Call) -> Manifest:
        return {"tags": self._tags(call)}

    def _create(self, call: Call, name: str) -> Manifest:
        kind, now = _KINDS[name], datetime.now(UTC)
        record: Manifest = {
            kind.id: new_id("a"),
            "tags": {},
            "type": "STANDARD",
            "policies": {},
        } | call.params
        cluster, own = record.get("clusterName", ""), record[kind.id]
        if own in self._records[name, cluster]:
            raise Refusal("ResourceInUseException", f"The {kind.reply} {own} is already in use.")
        arn = call.arn("/".join(filter(None, [kind.reply, cluster, own])))
        record |= {kind.arn: arn, "status": "ACTIVE", "createdAt": now, "modifiedAt": now}
        self._parts.create(call, name, record, self._records["Cluster", ""].get(cluster, {}))
        self._records[name, cluster][own] = record
        as_admin = dig(record, "accessConfig", "bootstrapClusterCreatorAdminPermissions")
        if name == "Cluster" and as_admin is not False:
            creator = caller_role(call.region)
            entry = {"principalArn": creator, "type": "STANDARD", "tags": {}}
            self._records["AccessEntry", own][creator] = entry | {"policies": {_ADMIN: {}}}
        return record

    def _delete(self, call: Call, name: str, record: Manifest) -> None:
        own = record[_KINDS[name].id]
        if name == "Cluster" and self._records["Nodegroup", own]:
            raise Refusal("ResourceInUseException", "Cluster has nodegroups attached")
        self._parts.delete(call, name, record)
        del self._records[name, record.get("clusterName", "")][own]
        for kind in _KINDS if name == "Cluster" else ():
            self._records.pop((kind, own), None)

    def _find(self, name: str, cluster: str, own: str) -> Manifest:
        if (record := self._records[name, cluster].get(own)) is None:
            raise Refusal("ResourceNotFoundException", f"No {_KINDS[name].reply} found for {own}.")
        return record

    def _policies(self, call: Call) -> dict[str, Manifest]:
        entry = self._find("AccessEntry", call.params["clusterName"], call.params["principalArn"])
        policies: dict[str, Manifest] = entry["policies"]
        return policies

    def _tags(self, call: Call) -> dict[str, str]:
        by_arn = {r.get(kind.arn): r for name, kind in _KINDS.items() for r in self.every(name)}
        tags: dict[str, str] = by_arn[call.params["resourceArn"]]["tags"]
        return tags
