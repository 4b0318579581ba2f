"""Volcano's own Job, with its pytorch, tensorflow and mpi plugins."""

from collections.abc import Iterator, Mapping, Sequence

from pulumi_batchml.core.jobs import fields
from pulumi_batchml.core.jobs.kind import AdmissionView, JobKind
from pulumi_batchml.core.jobs.membership import enrolled
from pulumi_batchml.core.jobs.retries import UNCOUNTED, restarts_whole
from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.jobs.torchrun import UNSEEN
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig
from pulumi_batchml.core.kube.shapes import FieldError
from pulumi_batchml.core.kube.unknown import attempt, otherwise
from pulumi_batchml.core.model.gang import Framework, Gang, Role
from pulumi_batchml.integrations.kinds.volcano_job.ranks import follow_nnodes, join_torchruns
from pulumi_batchml.integrations.kinds.volcano_job.restarts import policies_for, restarts_job
from pulumi_batchml.integrations.schedulers.volcano.read import VOLCANO
from pulumi_batchml.integrations.schedulers.volcano.topology import hard_topology_at

_POLICIES = [{"event": str, "events": [str]}]
_SPEC_SHAPE = {
    "queue": str,
    "schedulerName": str,
    "priorityClassName": str,
    "policies": _POLICIES,
    "plugins": {"pytorch": [str], "tensorflow": [str], "mpi": [str], "ssh": [str]},
    "tasks": [{"name": str, "policies": _POLICIES, "partitionPolicy": dict}],
}


class VolcanoJobKind(JobKind):
    """batch.volcano.sh Job."""

    api_version = "batch.volcano.sh/v1alpha1"
    kind = "Job"
    operator = None
    title = "Volcano Job"
    scheduler = "volcano"

    def read_among(self, entry: Entry, around: Surroundings) -> Gang:
        job = entry.value
        spec = fields.required(job, ("spec",), _SPEC_SHAPE)
        tasks = fields.required(job, ("spec", "tasks"), list)
        paths: list[KeyPath] = [("spec", "tasks", index) for index in range(len(tasks))]
        replicas = [fields.count(job, (*path, "replicas"), 0) for path in paths]
        floors = [_task_minimum(job, *pair) for pair in zip(paths, replicas, strict=True)]
        minimum = otherwise(fields.count(job, ("spec", "minAvailable"), 0), sum(floors))
        minimums = fields.spread_minimum(minimum, floors, replicas)
        attempt(_check_floors, paths, floors, replicas, minimum)

        env = attempt(_torch_env, spec, replicas)
        roles = []
        for index, task in enumerate(tasks):
            name = task.get("name") or f"default{index}"
            path = (*paths[index], "template")
            template = fields.pod_template(job, path)
            labels = {"volcano.sh/job-name": entry.name, "volcano.sh/task-spec": name}
            sizes = replicas[index], minimums[index]
            later = attempt(bool, dig(task, "dependsOn", "name"))
            size = fields.size_of(template)
            roles.append(Role(name, *sizes, template, size, path, labels, later, operator_env=env))
        if {"svc", "pytorch", "tensorflow", "mpi"} & set(spec.get("plugins") or ()):
            attempt(fields.check_pod_names, job, roles)
        scheduler = otherwise(spec.get("schedulerName"), "volcano")
        topologies = (hard_topology_at(job, path) for path in _topology_paths(paths))
        gang = Gang(
            kind=self.kind,
            name=entry.name,
            namespace=entry.namespace,
            roles=tuple(roles),
            minimum=minimum,
            queue=spec.get("queue"),
            scheduler=scheduler,
            priority_class=spec.get("priorityClassName"),
            framework=attempt(_framework, spec.get("plugins") or {}, [r.name for r in roles]),
            entry=entry,
            family=VOLCANO,
            operator_groups=True,
            waits_for_queue=True,
            counted_limits="none",
            details=next((path for path in topologies if path is not None), None),
        )
        return enrolled(gang, operator_names=True)

    def keep_filled_in(self, job: Manifest, stored: Manifest) -> None:
        """Volcano would refuse the update for what the tasks lack."""
        tasks = (dig(one, "spec", "tasks") or () for one in (job, stored))
        for task, old in zip(*tasks, strict=False):
            is_as_large = task.get("replicas") == old.get("replicas")
            for key in old.keys() & {"name", "maxRetry", *["minAvailable"] * is_as_large}:
                task.setdefault(key, old[key])

    def join_ranks(self, job: Manifest) -> Iterator[str]:
        yield from join_torchruns(job, self.read(job))
        follow_nnodes(job, self.read(job))

    def starts_ranks_by_ssh(self, job: Manifest, role: Role) -> bool:
        plugins = job["spec"].get("plugins") or {}
        if "mpi" in plugins:
            return role.name == _task_named(plugins["mpi"], "master")
        return "ssh" in plugins  # Any task may run mpirun.

    def enqueue(self, job: Manifest, scheduler: str, queue: str) -> None:
        job["spec"]["schedulerName"] = scheduler
        job["spec"]["queue"] = queue

    def set_priority(self, job: Manifest, priority_class: str) -> None:
        job["spec"]["priorityClassName"] = priority_class

    def set_lifecycle(self, job: Manifest) -> None:
        gang = self.read(job)
        framework = gang.framework or Framework("", None, None, None)
        for role, task in zip(gang.roles, job["spec"]["tasks"], strict=True):
            pod = task["template"]["spec"]
            # mpirun fails until the workers' sshd listens. Unset means Always, which never ends.
            is_launcher = framework.name == "mpi" and role.name == framework.leader
            pod["restartPolicy"] = pod.get("restartPolicy") or (
                "OnFailure" if is_launcher or not restarts_whole(job) else "Never"
            )
            if role.name == framework.finisher and not policies_for(job["spec"], "TaskCompleted"):
                _add_policy(task, "TaskCompleted", "CompleteJob")
        if not restarts_whole(job):
            return
        # The pods of a lost node fail first, and are deleted after.
        for event in ("PodEvicted", "PodFailed"):
            _add_policy(job["spec"], event, "RestartJob")
        has_launcher = {"mpi", "ssh"} & set(job["spec"].get("plugins") or ())
        if restarts_job(job["spec"]) and gang.replicas > 1 and not has_launcher:
            for pod in (task["template"]["spec"] for task in job["spec"]["tasks"]):
                if pod["restartPolicy"] == "OnFailure":  # Only that rank would start again.
                    pod["restartPolicy"] = "Never"

    def set_restarts(self, job: Manifest, retries: int | None, has_gate: bool) -> int | None:
        spec, own = job["spec"], fields.count(job, ("spec", "maxRetry"), 0)
        if retries is None and own not in (0, UNCOUNTED):
            retries = own
        if has_gate and restarts_job(spec):
            spec["maxRetry"] = UNCOUNTED
            return retries
        if retries is not None:
            spec["maxRetry"] = max(retries, 1)  # With 0, it is 3.
        elif own:
            del spec["maxRetry"]
        return None

    def admission_view(self) -> AdmissionView:
        return AdmissionView(
            queue="object.?spec.?queue.orValue('')",
            queue_field="spec.queue",
            roles="object.?spec.?tasks.orValue([])",
            default_scheduler="object.?spec.?schedulerName.orValue('')",
            counts_limits="false",
            priority_class="object.?spec.?priorityClassName.orValue('')",
        )


def _torch_env(spec: Manifest, replicas: Sequence[int]) -> dict[str, str]:
    if "pytorch" not in (plugins := spec.get("plugins") or {}):
        return {}
    ranked = [_task_named(plugins["pytorch"], role) for role in ("master", "worker")]
    tasks = zip(spec["tasks"], replicas, strict=True)
    pods = sum(count for task, count in tasks if task.get("name") in ranked)
    return {"WORLD_SIZE": str(pods)} | dict.fromkeys(("RANK", "MASTER_ADDR", "MASTER_PORT"), UNSEEN)


def _task_minimum(job: Manifest, path: KeyPath, replicas: int) -> int:
    partitions = fields.count(job, (*path, "partitionPolicy", "minPartitions"), 0)
    size = fields.count(job, (*path, "partitionPolicy", "partitionSize"), 0)
    return fields.count(job, (*path, "minAvailable"), otherwise(partitions * size, replicas))


def _check_floors(
    tasks: Sequence[KeyPath], floors: Sequence[int], replicas: Sequence[int], minimum: int
) -> None:
    for task, floor, pods in zip(tasks, floors, replicas, strict=True):
        if floor > pods and minimum <= sum(replicas):  # Otherwise a rule says it of the job.
            problem = f"is above the task's {pods} replicas, which Volcano refuses; lower it"
            raise FieldError((*task, "minAvailable"), problem)


def _topology_paths(tasks: Sequence[KeyPath]) -> list[KeyPath]:
    holders = [("spec",), *((*task, "partitionPolicy") for task in tasks)]
    return [(*holder, "networkTopology") for holder in holders]


def _framework(plugins: Mapping[str, Sequence[str] | None], tasks: list[str]) -> Framework | None:
    if "mpi" in plugins:
        master = _task_named(plugins["mpi"], "master")
        return Framework("mpi", master, _task_named(plugins["mpi"], "worker"), finisher=master)
    if "pytorch" in plugins:
        master, worker = (_task_named(plugins["pytorch"], role) for role in ("master", "worker"))
        return Framework("pytorch", master, worker, finisher=None)
    if "tensorflow" in plugins:
        chief, worker, ps = (
            _task_named(plugins["tensorflow"], role) for role in ("chief", "worker", "ps")
        )
        finisher = chief if chief in tasks else worker
        return Framework("tensorflow", None, None, finisher=finisher if ps in tasks else None)
    return None


def _task_named(arguments: Sequence[str] | None, role: str) -> str:
    """The task that a plugin takes for `role`."""
    return plugin_flag(arguments, role, role)


def plugin_flag(arguments: Sequence[str] | None, name: str, default: str) -> str:
    """Read as Go's flag package would."""
    found, words = default, iter(arguments or ())
    for word in words:
        flag, equals, value = word.lstrip("-").partition("=")
        if word.startswith("-") and flag == name:
            found = value if equals else next(words, found)
    return found


def _add_policy(holder: Manifest, event: str, action: str) -> None:
    if not policies_for(holder, event):
        holder["policies"] = [*(holder.get("policies") or ()), {"event": event, "action": action}]


VOLCANO_JOB = VolcanoJobKind()

PROVIDES = (VOLCANO_JOB,)
