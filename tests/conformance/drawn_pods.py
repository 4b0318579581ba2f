"""Namespaces and pods drawn from a seed, with values on both sides of every bound."""

import random

from pulumi_batchml.core.kube.objects import manifest, without_none
from pulumi_batchml.core.kube.pod_security import ENFORCE_LABEL

GPU = "nvidia.com/gpu"
PRIORITIES = ("drawn-high", "drawn-low")
AMOUNTS = {
    "cpu": ("100m", "500m", "1", "2", "4"),
    "memory": ("128Mi", "512Mi", "1Gi", "2Gi", "4Gi"),
    "ephemeral-storage": ("1Gi", "2Gi", "3Gi", "4Gi", "8Gi"),
}
_HARD = {
    **dict.fromkeys(("cpu", "requests.cpu", "limits.cpu"), (2, 4, 8, 16)),
    **dict.fromkeys(("memory", "requests.memory", "limits.memory"), ("2Gi", "4Gi", "16Gi")),
    **dict.fromkeys(("requests.ephemeral-storage", "limits.ephemeral-storage"), ("4Gi", "16Gi")),
    **dict.fromkeys((f"requests.{GPU}", f"limits.{GPU}", "pods", "count/pods"), (0, 1, 2, 4)),
}
_SCOPED = ("pods", "cpu", "requests.memory", "limits.cpu")


class Draw(random.Random):
    def maybe(self, chance, *values):
        return self.choice(values) if self.random() < chance else None

    def namespace(self, name):
        """It and what is in it."""
        level = self.maybe(0.4, "baseline", "restricted", "restricted")
        version = level and self.maybe(0.4, "latest", "v1.7", "v1.18", "v1.21", "v1.22", "v1.30")
        marks = {ENFORCE_LABEL: level, f"{ENFORCE_LABEL}-version": version}
        kinds = ["LimitRange"] * (self.random() < 0.6) + ["ResourceQuota"] * self.choice(
            (0, 1, 1, 2)
        )
        specs = {"LimitRange": self._limit_range, "ResourceQuota": self._quota}
        return [
            manifest("v1", "Namespace", name, labels=marks),
            *(
                manifest("v1", kind, f"drawn-{at}", namespace=name, spec=specs[kind]())
                for at, kind in enumerate(kinds)
            ),
        ]

    def _limit_range(self):
        keys = ("min", "defaultRequest", "default", "max")
        own, whole = {"type": "Container"}, {"type": "Pod"}
        for name in self.sample(sorted(AMOUNTS), self.choice((1, 1, 2))):
            amounts = AMOUNTS[name]
            steps = sorted([self.randrange(2), *self.choices(range(5), k=2), self.randrange(3, 5)])
            for key, step in zip(keys, steps, strict=True):
                if self.random() < 0.45:
                    own.setdefault(key, {})[name] = amounts[step]
            if name not in own.get("max", ()) and self.random() < 0.25:
                own.setdefault("maxLimitRequestRatio", {})[name] = self.choice(("1", "2", "2.5"))
            if bound := self.maybe(
                0.3, ("min", amounts[1]), ("max", amounts[4]), ("maxLimitRequestRatio", 2)
            ):
                whole.setdefault(bound[0], {})[name] = bound[1]
        if self.random() < 0.15:
            own.setdefault(self.choice(("default", "max")), {})[GPU] = self.choice((0, 1))
        return {"limits": [own, whole]}

    def _quota(self):
        scope = self.maybe(
            0.4,
            "BestEffort",
            "NotBestEffort",
            "Terminating",
            "NotTerminating",
            *["PriorityClass"] * 3,
        )
        keys = ["pods"] if scope == "BestEffort" else _SCOPED if scope else sorted(_HARD)
        chosen = self.sample(keys, min(len(keys), self.choice((1, 2))))
        spec = {"hard": {key: self.choice(_HARD[key]) for key in chosen}}
        if scope == "PriorityClass":
            operator = self.choice(("In", "NotIn", "Exists", "DoesNotExist"))
            values = PRIORITIES[:1] if "In" in operator else None
            term = {"scopeName": scope, "operator": operator, "values": values}
            return spec | {"scopeSelector": {"matchExpressions": [term]}}
        return spec | {"scopes": scope and [scope]}

    def pod(self):
        """Most are near to one that every namespace takes."""
        stated = self.choice((0, 0.5, 0.9, 1))
        first = [self._container(f"init-{at}", stated) for at in range(self.choice((0, 0, 1, 2)))]
        for container in first:
            container["restartPolicy"] = self.maybe(0.4, "Always")
        source = self.maybe(
            0.3,
            {"emptyDir": {}},
            {"emptyDir": {}},
            {"nfs": {"server": "a.invalid", "path": "/"}},
            {"hostPath": {"path": "/a"}},
        )
        main = [self._container(f"main-{at}", stated) for at in range(self.choice((1, 1, 2)))]
        main[0]["volumeMounts"] = self.maybe(
            0.7 if source else 0.03, [{"name": "a", "mountPath": "/a"}]
        )
        context = {
            "runAsNonRoot": self.maybe(0.9, *[True] * 15, False),
            "runAsUser": self.maybe(0.2, 0, 1000, 1000),
            "seccompProfile": self.maybe(0.9, {"type": "RuntimeDefault"}),
        }
        return without_none(
            {
                "containers": main,
                "initContainers": first,
                "volumes": source and [{"name": "a", **source}],
                "securityContext": context,
                "priorityClassName": self.maybe(0.5, *PRIORITIES),
                "activeDeadlineSeconds": self.maybe(0.4, 600),
                "restartPolicy": "Never",
                "schedulingGates": [{"name": "example.com/never"}],
            }
        )

    def _container(self, name, stated):
        requests, limits = {}, {}
        for resource, amounts in AMOUNTS.items():
            low = self.randrange(4)
            requests[resource] = self.maybe(stated * 0.9, amounts[low])
            limits[resource] = self.maybe(stated * 0.8, amounts[low], amounts[low + 1])
        if gpus := self.maybe(0.15, 1, 2):
            requests[GPU], limits[GPU] = self.maybe(0.5, gpus), self.maybe(0.85, gpus)
        context = {
            "allowPrivilegeEscalation": self.maybe(0.95, False),
            "capabilities": {
                "drop": self.maybe(0.97, *[["ALL"]] * 20, ["NET_RAW"]),
                "add": self.maybe(0.1, ["NET_BIND_SERVICE"], ["CHOWN"], ["IPC_LOCK"]),
            },
            "runAsNonRoot": self.maybe(0.3, *[True] * 15, False),
            "seccompProfile": self.maybe(
                0.3, *[{"type": "RuntimeDefault"}] * 15, {"type": "Unconfined"}
            ),
        }
        resources = {"requests": requests, "limits": limits}
        return {"name": name, "image": "a", "resources": resources, "securityContext": context}
