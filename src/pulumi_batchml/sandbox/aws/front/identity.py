"""Who calls, and the record of what Karpenter's controller has asked for."""

import json
from pathlib import Path

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.objects import Manifest, annotation
from pulumi_batchml.plan.render.karpenter import NAME, NAMESPACE
from pulumi_batchml.sandbox.aws.account import ACCOUNT, CALLER, caller_role
from pulumi_batchml.sandbox.aws.front.eks import Eks
from pulumi_batchml.sandbox.aws.front.wire import Call, Refusal

_IRSA = "eks.amazonaws.com/role-arn"


class Identity:
    """Policies are recorded and not evaluated. But a controller with none at all is refused."""

    def __init__(self, api: KubeApi, eks: Eks, record: Path) -> None:
        self._api, self._eks, self._record = api, eks, record

    def admit_controller(self, call: Call) -> None:
        role = self._controller_role()
        found = [one for one in call.iam.get_roles() if one.arn == role]
        if not (found and (found[0].policies or found[0].managed_policies)):
            code = "UnauthorizedOperation" if call.service == "ec2" else "AccessDenied"
            raise Refusal(code, f"{NAMESPACE}/{NAME} has no role with a policy")

    def record(self, call: Call, result: Manifest | Exception | None) -> None:
        template = call.ec2.launch_templates.get(call.params.get("LaunchTemplateId"))
        entry = {
            "action": f"{call.service}:{call.operation}",
            "region": call.region,
            "params": call.params | ({"LaunchTemplateName": template.name} if template else {}),
            "error": getattr(result, "code", None),
            "reply": result
            if call.operation == "CreateFleet" and isinstance(result, dict)
            else None,
        }
        with self._record.open("a") as file:
            print(json.dumps(entry, default=str), file=file)

    def sts_get_caller_identity(self, call: Call) -> Manifest:
        partition = caller_role(call.region).split(":")[1]
        arn = f"arn:{partition}:sts::{ACCOUNT}:assumed-role/{CALLER}/sandbox"
        return {"Account": ACCOUNT, "Arn": arn, "UserId": "AROALOCAL:sandbox"}

    def iam_list_instance_profiles(self, call: Call) -> Manifest | None:
        """moto ignores the prefix, so that deleting one node class would delete all profiles."""
        if (prefix := call.params.get("PathPrefix")) is None:
            return None
        listed = [
            {
                "InstanceProfileName": one.name,
                "Path": one.path,
                "Arn": one.arn,
                "Roles": [{"RoleName": role.name, "Arn": role.arn} for role in one.roles],
            }
            for one in call.iam.get_instance_profiles()
            if one.path.startswith(prefix)
        ]
        return {"InstanceProfiles": listed}

    def _controller_role(self) -> str | None:
        for one in self._eks.every("PodIdentityAssociation"):
            if (one["namespace"], one["serviceAccount"]) == (NAMESPACE, NAME):
                return str(one["roleArn"])
        role: str | None = annotation(
            self._api.get("v1", "ServiceAccount", NAME, NAMESPACE) or {}, _IRSA
        )
        return role
