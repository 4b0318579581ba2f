"""Running a Pulumi program with no engine, and recording what it registers."""

import asyncio
import json
import re
from unittest import mock

import pulumi
from google.protobuf import json_format
from pulumi.runtime import resource, rpc
from pulumi.runtime.mocks import MockMonitor
from pulumi.runtime.proto.source_pb2 import StackTrace
from pulumi.runtime.stack import wait_for_rpcs

ACCOUNT = "123456789012"
ISSUER = "oidc.eks.example.com/id/0123456789ABCDEF0123456789ABCDEF"
EXISTING = {
    "endpoint": "https://127.0.0.1:1",
    "certificateAuthorities": [{"data": "Q0E="}],
    "identities": [{"oidcs": [{"issuer": f"https://{ISSUER}"}]}],
    "vpcConfig": {
        "vpcId": "vpc-0e",
        "subnetIds": ["subnet-0e1", "subnet-0e2"],
        "clusterSecurityGroupId": "sg-0e",
    },
}
_ID_PREFIXES = {
    "Vpc": "vpc-0",
    "Subnet": "subnet-0",
    "SecurityGroup": "sg-0",
    "LaunchTemplate": "lt-0",
}
_FIXED = {"LustreFileSystem": ("fs-0a1b", {"mountName": "abcd1234"})}


class Cloud(pulumi.runtime.Mocks):
    """Answers as AWS would. In a preview, a new resource has no outputs but its inputs."""

    def __init__(self, partition, region, stacks, preview):
        self.partition, self.region, self.stacks, self.preview = partition, region, stacks, preview
        self.inputs, self.calls = {}, []

    def new_resource(self, args):
        kind = args.typ.rpartition(":")[2]
        if kind == "StackReference":
            return args.name, {"outputs": self.stacks[args.inputs["name"]], "secretOutputNames": []}
        self.inputs[kind, args.name] = args.inputs
        if self.preview:
            return None, args.inputs
        if not args.typ.startswith("aws:"):
            return f"{args.name}-id", args.inputs
        if kind in _FIXED:
            return _FIXED[kind]
        return _ID_PREFIXES.get(kind, "id-") + re.sub(r"\W", "", args.name), self._outputs(args)

    def _outputs(self, args):
        service, kind = re.fullmatch(r"aws:(\w+)/\w+:(\w+)", args.typ).groups()
        name = args.inputs.get("name") or args.inputs.get("namePrefix", "") + "0" * 26
        region = "" if service == "iam" else self.region
        path = name if service == "sqs" else f"{kind.lower()}/{name}"
        arn = f"arn:{self.partition}:{service}:{region}:{ACCOUNT}:{path}"
        own = {"name": name, "arn": arn, "url": f"https://127.0.0.1/{name}", "latestVersion": 1}
        cluster = EXISTING | {"certificateAuthority": {"data": "Q0E="}}
        return args.inputs | own | (cluster if kind == "Cluster" else {})

    def call(self, args):
        self.calls.append(name := args.token.rpartition(":")[2])
        return {
            "getPartition": {"partition": self.partition},
            "getRegion": {"region": self.region},
            "getCallerIdentity": {"accountId": ACCOUNT},
            "getAvailabilityZones": {"names": [self.region + letter for letter in "cba"]},
            "getCluster": EXISTING,
            "getClusters": {"names": []},
            "getLogGroups": {"logGroupNames": []},
            "getDefaultTags": {"tags": {}},
            "getSubnet": {"vpcId": "vpc-0s"},
        }[name]


class Recorder(MockMonitor):
    def __init__(
        self, partition="aws", region="us-west-2", stacks=None, preview=False, cloud=Cloud
    ):
        super().__init__(cloud(partition, region, stacks, preview))
        self.inputs, self.calls, self.requests = self.mocks.inputs, self.mocks.calls, {}
        self.urns, self._paths = [], {}
        self.state, self._full = [], {}
        """What `pulumi stack export` would list afterwards."""

    def RegisterResource(self, request):  # noqa: N802
        self.requests[request.type.rpartition(":")[2], request.name] = request
        response = super().RegisterResource(request)
        self.urns.append(own := self._full_urn(request))
        self._full[response.urn] = urn = f"urn:pulumi:s::p::{own}"
        lineage = {"urn": urn, "type": request.type, "parent": self._full.get(request.parent)}
        self.state.append(lineage | {"outputs": json_format.MessageToDict(response.object)})
        return response

    def _full_urn(self, request):
        """As the engine makes it, less the stack and project. The mock's has only one parent."""
        parent = self._paths.get(request.parent, "")
        path = f"{parent}${request.type}" if parent else request.type
        if request.type != "pulumi:pulumi:Stack":
            self._paths[self.make_urn(request.parent, request.type, request.name)] = path
        return f"{path}::{request.name}"

    def run(self, program):
        async def main():
            pulumi.runtime.settings.reset_options(project="p", stack="s")
            pulumi.runtime.settings.ROOT.set(None)
            pulumi.runtime.set_mocks(self.mocks, monitor=self, preview=self.mocks.preview)
            try:
                self.result = program()
            finally:
                await wait_for_rpcs()

        # Each resource would look up the source of all of pytest's frames, which nothing reads.
        with mock.patch.object(resource, "_get_stack_trace", StackTrace):
            asyncio.run(main())
        return self

    def of(self, kind):
        """The inputs of each resource of a kind, by the last part of its name."""
        return {n.partition(":")[2] or n: v for (k, n), v in self.inputs.items() if k == kind}

    def aws(self):
        return [request for request in self.requests.values() if request.type.startswith("aws:")]

    def policies(self):
        """Every policy document, by its resource and field."""
        return {
            (key[1].partition(":")[2], field): json.loads(inputs[field])
            for key, inputs in self.inputs.items()
            for field in ("policy", "assumeRolePolicy")
            if field in inputs
        }

    def direct_dependencies(self, key):
        found = (urn.split("::", 3)[2:] for urn in self.requests[key].dependencies)
        return {(kind.rpartition(":")[2], name) for kind, name in found}

    def waits_for(self, later, earlier):
        return earlier in self.direct_dependencies(later)

    def before(self, key):
        """All that the engine creates before it, and deletes after it."""
        seen, pending = set(), [key]
        while pending:
            new = self.direct_dependencies(pending.pop()) - seen
            seen |= new
            pending += new & self.requests.keys()
        return seen

    def wire(self, key):
        """Its inputs as the engine gets them, unknown values included."""
        return rpc.deserialize_properties(self.requests[key].object, keep_unknowns=True)
