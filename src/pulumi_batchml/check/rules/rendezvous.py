"""Rules about where the ranks of a job are told to meet."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, UNDECIDED, WARNING, Fault, Severity
from pulumi_batchml.check.rules.rule import KUBERNETES, rule
from pulumi_batchml.check.rules.runs import TORCHRUN, Run, main_container, torchruns, with_settings
from pulumi_batchml.check.rules.subjects import gang_fault, is_ours
from pulumi_batchml.check.rules.training_facts import Hosts
from pulumi_batchml.core.jobs.torchrun import LOOPBACK, UNSEEN, Launch, environment
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, dig
from pulumi_batchml.core.kube.placement import label_text
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.gang import Gang, Role

_BEFORE = ("torchrun-nnodes-match", "torchrun-ranks-meet")
_SERVICE = ("", "Service")
_VARIABLES = ("MASTER_ADDR", "JAX_COORDINATOR_ADDRESS")
_RANKS = ("RANK", "NODE_RANK", "JAX_PROCESS_ID")
_DEFAULT_PORTS = {True: "29500", False: "29400"}
_HOST = re.compile(rf"(?:\w+://)?([a-z{UNSEEN}][-a-z0-9.{UNSEEN}]*|[\d.]+)(?::(.*))?")


@rule("torchrun-settings-agree", ERROR, torchruns, TORCHRUN, unless=_BEFORE)
def settings_agree(run: Run, _: Snapshot) -> Iterator[Fault]:
    """The torchruns of a job meet only on one port and under one --rdzv-id, and with the static
    backend only if each has a --node-rank of its own.

    Fix: give them one port and one id, and take the rank from the pod's index.
    """
    for meeting in run.meetings:
        found = [one for one in meeting if one.role.replicas and not one.is_alone]
        found = [one for one in found if one.has_all_flags and one.has_all_variables]
        sizes = {one.nodes for one in found}
        pods = sum(one.role.replicas for one in found)
        # With fewer nodes than pods, its roles may be trainings of their own.
        if pods < 2 or any(nodes and nodes[1] < pods for nodes in sizes):
            continue
        if clash := _same_rank(found) or _disagreement(found):
            launch, problem, fix = clash
            problem += ", so its ranks will never meet"
            yield gang_fault(run.gang, problem, fix, launch.path, role=launch.role)
            return


def _same_rank(found: Sequence[Launch]) -> tuple[Launch, str, str] | None:
    taken = set()
    for one in found:
        rank = one.settings.get("node_rank", "")
        if one.is_static and rank.isdecimal():
            if one.role.replicas > 1 or rank in taken:
                fix = f"give each {one.role.name} pod its own --node-rank, as from its index"
                return one, f"gives several pods the --node-rank {rank}", fix
            taken.add(rank)
    return None


def _disagreement(found: Sequence[Launch]) -> tuple[Launch, str, str] | None:
    def port(one: Launch) -> str:
        if endpoint := one.settings.get("rdzv_endpoint"):
            host, _, written = endpoint.partition(":")
            return written or (UNSEEN if UNSEEN in host else _DEFAULT_PORTS[False])
        return one.settings.get("master_port", _DEFAULT_PORTS[True])

    def run_id(one: Launch) -> str:
        return UNSEEN if one.is_static else one.settings.get("rdzv_id", UNSEEN)

    for what, read in (("port", port), ("--rdzv-id", run_id)):
        seen = [(one, value) for one in found if UNSEEN not in (value := read(one))]
        for one, value in seen[1:]:
            first, right = seen[0][0].role.name, seen[0][1]
            if value != right:
                problem = f"gives torchrun the {what} {right} in {first} and {value} in "
                return one, problem + one.role.name, f"use {right} in {one.role.name} too"
    return None


@dataclass(frozen=True)
class _Address:
    """Where some of a job's pods look for the first."""

    source: str
    host: str
    port: str | None = None
    role: Role | None = None
    path: KeyPath = ()
    is_own_name: bool = False
    """Whether one of the pods must know it for its own, as under the c10d backend."""


@dataclass(frozen=True)
class _Flaw:
    why: str
    fix: str
    service: Entry | None = None
    severity: Severity = WARNING


@rule("rendezvous-address-resolves", WARNING, with_settings, KUBERNETES, TORCHRUN, unless=_BEFORE)
def address_resolves(run: Run, snapshot: Snapshot) -> Iterator[Fault]:
    """Ranks wait for an address that must lead to one of them. A pod has a name in DNS only with a
    subdomain, and a headless Service of that name which selects it. Some operators make both.

    Fix: use the first pod's whole name, and give it that Service.
    """
    gang = run.gang
    if gang.is_loose or gang.replicas < 2:
        return
    for address in _addresses(run):
        pods = [role.pod_spec for role in gang.roles]
        if any(pod.get(key) for pod in pods for key in ("hostname", "hostAliases", "dnsConfig")):
            return
        if flaw := _flaw(address, gang, list(run.facts.hosts(gang)), snapshot):
            shown = address.host.replace(UNSEEN, "*")
            problem = f"has its ranks meet at {shown}, by {address.source}, but {flaw.why}"
            where = address.path, [flaw.service], flaw.severity, address.role
            yield gang_fault(gang, problem, flaw.fix, *where)
            return


def _addresses(run: Run) -> Iterator[_Address]:
    def parsed(source: str, text: object, role: Role | None, path: KeyPath) -> Iterator[_Address]:
        if (found := _HOST.fullmatch(str(text))) and found[1] != UNSEEN:
            yield _Address(source, found[1], found[2], role, path)

    given = run.facts.address(run.gang)
    for one in run.torchruns:
        name = "rdzv_endpoint" if one.settings.get("rdzv_endpoint") else "master_addr"
        if (text := one.settings.get(name, "")) != UNSEEN or one.is_alone:
            given = None
        is_elsewhere = one.settings.get("rdzv_backend", "").startswith("etcd")
        # Where its peers are known, torchrun-ranks-meet has judged a local address.
        is_spread = one.role.replicas > 1 and one.nodes and one.nodes[0] > 1
        if one.is_alone or is_elsewhere or (LOOPBACK.fullmatch(text) and not is_spread):
            continue
        for found in parsed(f"--{name.replace('_', '-')}", text, one.role, one.path):
            port = found.port or one.settings.get("master_port", _DEFAULT_PORTS[one.is_static])
            is_own_name = not (one.is_static or "is_host" in one.settings.get("rdzv_conf", ""))
            yield _Address(found.source, found.host, port, one.role, one.path, is_own_name)
    if given:
        yield from parsed(given.name, given.value, None, given.path)
    for call in run.launchers:
        machines = call.count("num_machines", "num_nodes")
        for name in ("main_process_ip", "master_addr"):
            text, path = call.flags.get(name, ""), ("spec", "containers", call.container)
            is_local = call.role.replicas == 1 and LOOPBACK.fullmatch(text)
            if machines and machines[1] > 1 and not is_local:
                yield from parsed(f"--{name}", text, call.role, path)
    for role in () if run.torchruns or run.launchers else run.gang.roles:
        index, container = main_container(role)
        env = environment(container) if container.get("env") else {}
        for name in (name for name in _VARIABLES if name in env):
            is_ranked = role.replicas > 1 and any(UNSEEN in env.get(one, "") for one in _RANKS)
            is_meant = is_ranked or not LOOPBACK.fullmatch(env[name])
            if is_meant and name not in (role.operator_env or ()):
                yield from parsed(name, env[name], role, ("spec", "containers", index, "env"))


def _flaw(address: _Address, gang: Gang, hosts: list[Hosts], snapshot: Snapshot) -> _Flaw | None:
    name, *rest = address.host.split(".")
    if name.startswith(f"{UNSEEN}-"):  # Most likely the job's name, from one of the pod's labels.
        name = gang.name + name[1:]
    leader = address.role and next((one for one in hosts if one.role.replicas == 1), None)
    first = leader or next((one for one in hosts if one.role.uses_gpus), next(iter(hosts), None))
    use_first = _use(address, first) if first else "give it the first pod's name"
    if LOOPBACK.fullmatch(address.host):
        return _Flaw("there each pod finds only itself", use_first)
    if UNSEEN in name or name.isdecimal():
        return None
    service = snapshot.inventory.find(_SERVICE, name, gang.namespace)
    if service and _is_here(rest, gang):
        return _through_service(address, service, gang, use_first)
    if own := next((one for one in hosts if one.has(name)), None):
        return _of_pod(address, name, rest, own, gang, snapshot)
    is_inside = _is_here(rest, gang) or any(one.domain == rest[0] for one in hosts)
    if UNSEEN in address.host or not (hosts and is_inside):
        return None
    if re.search(r"-\d+$", name):
        return _Flaw("none of its pods has that name", use_first)
    services = snapshot.inventory.of(_SERVICE)
    near = (one for one in services if one.shares_namespace(gang.namespace))
    meant = next((one for one in near if _selected(one, gang)), None)
    if _is_here(rest, gang) and (meant or Complete.REST in snapshot.complete):
        return _Flaw("no Service has that name", use_first, meant)
    return None


def _use(address: _Address, hosts: Hosts) -> str:
    if hosts.domain is None:
        return f"{hosts.cure}, and use {hosts.first} with that domain"
    if address.path:
        return f"set the host in {address.source} to {hosts.first}"
    return f"name the job and the subdomain of its pods so that the first is {address.host}"


def _is_here(rest: Sequence[str], gang: Gang) -> bool:
    """Whether what follows a Service's name keeps to the job's namespace."""
    if not rest or UNSEEN in rest[0]:
        return True
    return rest[0] == gang.namespace if gang.namespace else rest[1:2] == ["svc"]


def _of_pod(
    address: _Address, name: str, rest: list[str], own: Hosts, gang: Gang, snapshot: Snapshot
) -> _Flaw | None:
    known(own.domain)
    if not isinstance(own.domain, str):
        return _Flaw("its pods have no names in DNS", own.cure)
    whole = own.whole(name)
    if own.domain:
        if not rest or not (rest[0] == own.domain or UNSEEN in rest[0]):
            fix = _use(address, own).replace(own.first, whole)
            return _Flaw(f"DNS knows that pod as {whole}", fix)
        rest = rest[1:]
    if gang.namespace and not _is_here(rest, gang):
        why = f"that pod is {whole} in the namespace {gang.namespace}"
        return _Flaw(why, f"set the host in {address.source} to {whole}")
    if not own.needs_service or own.domain == labels.RANKS_SERVICE:
        return None
    if (service := snapshot.inventory.find(_SERVICE, own.domain, gang.namespace)) is None:
        is_expected = snapshot.inventory.of(_SERVICE) or (snapshot.pools and not is_ours(snapshot))
        severity = WARNING if is_expected or Complete.REST in snapshot.complete else UNDECIDED
        fix = f"add a Service {own.domain} with clusterIP: None that selects its pods"
        return _Flaw(f"the Service {own.domain} is not in the input", fix, None, severity)
    if service.at("spec", "clusterIP") != "None":
        why = f"{service.reference} is not headless, and only such a one is sure to name its pods"
        return _Flaw(why, f"set clusterIP to None in {service.reference}", service)
    if service.at("spec", "selector") and own.role not in _selected(service, gang):
        return _selects_none(service, own.role)
    return None


def _through_service(address: _Address, service: Entry, gang: Gang, use_first: str) -> _Flaw | None:
    if not isinstance(selector := service.at("spec", "selector"), dict):
        return None
    if not (roles := _selected(service, gang)):
        return _selects_none(service, min(gang.active_roles, key=lambda role: role.replicas))
    is_narrowed = any(re.search("index|pod-name|role", str(key)) for key in selector)
    if sum(role.replicas for role in roles) > 1 and not is_narrowed:
        return _Flaw(f"{service.reference} leads to any of its pods", use_first, service)
    if service.at("spec", "clusterIP") == "None":
        return None
    headless = f"set clusterIP to None in {service.reference}"
    if address.is_own_name:
        return _Flaw("no pod takes a Service's own IP for itself, so none hosts", headless, service)
    ports = service.at("spec", "ports")
    passed = [str(dig(one, "port")) for one in ports] if isinstance(ports, list) else []
    if address.port and address.port.isdecimal() and address.port not in passed:
        return _Flaw(f"{service.reference} has no port {address.port}", headless, service)
    return None


def _selects_none(service: Entry, role: Role) -> _Flaw:
    own = role.operator_labels or role.labels
    pairs = ", ".join(f"{key}: {value}" for key, value in own.items())
    fix = f"set the selector of {service.reference} to {{{pairs}}}"
    if not own:
        fix = f"give the {role.name} pods the labels that {service.reference} selects"
    return _Flaw(f"{service.reference} does not select its {role.name} pods", fix, service)


def _selected(service: Entry, gang: Gang) -> list[Role]:
    """The roles that it may select. Controllers add labels of their own domains, unseen here."""
    if not isinstance(selector := service.at("spec", "selector"), dict) or not selector:
        return []

    def has(role: Role, key: str, value: object) -> bool:
        own = {**role.labels, **role.operator_labels}
        if key in own:
            return label_text(own[key]) == label_text(value)
        return key == "controller-uid" or ("/" in key and not key.startswith("app.kubernetes.io/"))

    roles = gang.active_roles
    return [role for role in roles if all(has(role, str(k), v) for k, v in selector.items())]
