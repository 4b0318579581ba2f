"""The pods that spark-submit and a driver would make, since the sandbox has no Spark."""

import itertools
import uuid
from pathlib import Path

from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.core.kube.documents import parse_trusted
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import Manifest, label, manifest, name_of
from pulumi_batchml.core.model.gang import Role
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.integrations.kinds.spark.keys import RUN_LABEL
from pulumi_batchml.integrations.kinds.spark.read import read_spark
from pulumi_batchml.sandbox.controllers import Fake
from pulumi_batchml.sandbox.mirror import Mirror

# It leaves its arguments for the supervisor, and waits for an answer: nothing, or an error.
_SPARK_SUBMIT = """#!/bin/sh
call="$SPARK_HOME/calls/$$"
printf '%s\\0' "$@" >"$call.partial" && mv "$call.partial" "$call.asked"
until [ -e "$call.answer" ]; do sleep 0.1; done
answer=$(cat "$call.answer")
rm "$call.answer"
[ -z "$answer" ] || { echo "$answer" >&2; exit 1; }
"""


class FakeSpark(Fake):
    """Makes a driver for each submission, and its first executors once it runs."""

    def __init__(self, api: KubeApi, pods: Mirror, home: Path) -> None:
        self._api, self._pods, self.home = api, pods, home
        self.env = {"SPARK_HOME": str(home)}
        self._executors: dict[str, list[Manifest]] = {}
        """Those that each driver has yet to make, by its uid."""
        self._drivers: set[str] = set()
        for folder in ("bin", "calls"):
            (home / folder).mkdir(parents=True)
        (home / "bin/spark-submit").write_text(_SPARK_SUBMIT)
        (home / "bin/spark-submit").chmod(0o700)

    def sync(self) -> None:
        for call in self.home.glob("calls/*.asked"):
            answer = ""
            try:
                self._submit(call.read_text().split("\0")[:-1])
            except (BatchmlError, OSError) as error:
                answer = str(error)
            call.write_text(answer)
            call.replace(call.with_suffix(".answer"))
        for pod in self._pods.all() if self._drivers else ():
            if pod["metadata"]["uid"] in self._drivers:
                try:
                    self._drive(pod)
                except ApiError as error:
                    print(f"{name_of(pod)}: {error}", flush=True)

    def _submit(self, words: list[str]) -> None:
        pairs = itertools.pairwise(words)
        conf = dict(value.partition("=")[::2] for flag, value in pairs if flag == "--conf")
        spec: Manifest = {"sparkConf": conf}
        spec["type"] = "Python" if any(word.endswith(".py") for word in words) else "Scala"
        for role in ("driver", "executor"):
            if file := conf.get(f"spark.kubernetes.{role}.podTemplateFile"):
                spec[role] = {"template": parse_trusted(Path(file).read_bytes())[0]}
        name, namespace = (
            conf["spark.kubernetes.driver.pod.name"],
            conf["spark.kubernetes.namespace"],
        )
        job = manifest("sparkoperator.k8s.io/v1beta2", "SparkApplication", name, spec=spec)
        driver, executor = read_spark(Entry(job), Surroundings()).roles
        run = f"spark-{uuid.uuid4().hex}"
        account = conf.get("spark.kubernetes.authenticate.driver.serviceAccountName")

        def pod(role: Role, pod_name: str, owners: object, labels: Manifest) -> Manifest:
            labels = {**role.labels, RUN_LABEL: run, "spark-role": role.name, **labels}
            main, *others = role.pod_spec["containers"]
            main = main | {"name": f"spark-kubernetes-{role.name}", "image": "spark"}
            own = {"containers": [main, *others], "restartPolicy": "Never"}
            made = manifest(
                "v1",
                "Pod",
                pod_name,
                namespace=namespace,
                labels=labels,
                annotations=role.annotations,
                spec={**role.pod_spec, **own, "serviceAccountName": account},
            )
            made["metadata"]["ownerReferences"] = owners
            return made

        created = self._api.create(pod(driver, name, [], {}))
        uid = created["metadata"]["uid"]
        owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": True}
        self._drivers.add(uid)
        self._executors[uid] = [
            pod(
                executor,
                f"{name}-{run[-6:]}-exec-{number}",
                [owner],
                {"spark-exec-id": str(number)},
            )
            for number in range(1, executor.replicas + 1)
        ]

    def _drive(self, driver: Manifest) -> None:
        uid, namespace = driver["metadata"]["uid"], driver["metadata"]["namespace"]
        if driver["status"]["phase"] == "Running":
            user = f"system:serviceaccount:{namespace}:{driver['spec']['serviceAccountName']}"
            for executor in self._executors.pop(uid, ()):
                self._api.as_user(user).create(executor)
        elif driver["status"]["phase"] != "Pending":
            self._drivers.remove(uid)
            for pod in self._pods.all():
                if (
                    label(pod, RUN_LABEL) == label(driver, RUN_LABEL)
                    and pod["metadata"]["uid"] != uid
                ):
                    self._api.delete(pod)
