from pulumi_batchml.core.kube.pod_security import ENFORCE_LABEL
from pulumi_batchml.core.model import labels
from tests.rules.cases.case import VOLCANO, on
from tests.rules.cases.gangs import WHOLE
from tests.support import clusters as c
from tests.support.clusters import pod, pytorch, vcjob

case = on(VOLCANO)

TEAM = {labels.TEAM: "research"}
STRICT = TEAM | {labels.ISOLATION: "strict"}
WARN = {labels.ENFORCE: "warn"}
SHARES_MEMORY = vcjob(template=pod(hostIPC=True))
PROBES_A_HOST = pod(container={"livenessProbe": {"tcpSocket": {"port": 80, "host": "a.invalid"}}})
SAFE_POD = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
SAFE_CONTAINER = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
NODE_CRITICAL = pod(priorityClassName="system-node-critical")
ACROSS = {"scopeName": "CrossNamespacePodAffinity", "operator": "Exists"}


def namespace(marks=None, notes=None):
    return c.obj("v1", "Namespace", "ml", labels=marks, annotations=notes)


def hardened(size=c.SIZE, container=None, **spec):
    spec = {"securityContext": SAFE_POD} | spec
    return pod(size, container={"securityContext": SAFE_CONTAINER} | (container or {}), **spec)


def excepted(exceptions, marks=STRICT):
    return namespace(marks, {labels.EXCEPTIONS: exceptions})


def priority(value, name="theirs", marks=None, **fields):
    return c.obj("scheduling.k8s.io/v1", "PriorityClass", name, labels=marks, value=value, **fields)


def service(**spec):
    template = {"spec": {"containers": [{"name": "web", "image": "web"}], **spec}}
    return c.obj("apps/v1", "Deployment", "web", "ml", spec={"template": template})


def outsiders(action):
    name, version = "batchml-outsider-pods", "admissionregistration.k8s.io/v1"
    checks, actions = {"validations": [{"expression": "schedulerName"}]}, [action]
    return [
        c.obj(version, "ValidatingAdmissionPolicy", name, spec=checks),
        c.obj(
            version, "ValidatingAdmissionPolicyBinding", name, spec={"validationActions": actions}
        ),
    ]


def quota(hard, **scope):
    return c.obj("v1", "ResourceQuota", "ml", "ml", spec={"hard": hard, **scope})


def avoiding(is_required=True, **term):
    term |= {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"a": "b"}}}
    if is_required:
        return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    wish = {"weight": 1, "podAffinityTerm": term}
    return {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [wish]}}


OURS = priority(100, "urgent", {labels.FOR_TEAMS: "true"})
NO_AFFINITY = quota({"pods": 0}, scopeSelector={"matchExpressions": [ACROSS]})

SECURITY, PRIORITY = "pod-security-baseline", "team-priority-allowed"
AFFINITY = "pod-affinity-in-namespace"

CASES = [
    case(SECURITY, "error", namespace(STRICT), namespace(TEAM), SHARES_MEMORY),
    case(SECURITY, "error", excepted("hostNetwork"), excepted("IPC_LOCK, hostIPC"), SHARES_MEMORY),
    case(SECURITY, "warning", namespace(STRICT, WARN), namespace(TEAM, WARN), SHARES_MEMORY),
    case(
        SECURITY,
        "error",
        namespace({ENFORCE_LABEL: "baseline"}),
        namespace({ENFORCE_LABEL: "privileged"}),
        SHARES_MEMORY,
    ),
    case(
        SECURITY,
        "error",
        vcjob(template=hardened(hostIPC=True)),
        vcjob(template=hardened()),
        namespace({ENFORCE_LABEL: "restricted"}),
    ),
    case(
        SECURITY,
        "warning",
        namespace({ENFORCE_LABEL: "baseline", f"{ENFORCE_LABEL}-version": "v1.34"}),
        namespace({ENFORCE_LABEL: "baseline", f"{ENFORCE_LABEL}-version": "v1.33"}),
        vcjob(template=PROBES_A_HOST),
    ),
    # Neither an exception nor a warning of ours lifts the label of a namespace's owner.
    case(
        SECURITY,
        "error",
        excepted("hostIPC", STRICT | {ENFORCE_LABEL: "baseline"}),
        excepted("hostIPC"),
        SHARES_MEMORY,
    ),
    case(
        SECURITY,
        "error",
        namespace(STRICT | {ENFORCE_LABEL: "baseline"}, WARN),
        namespace(TEAM, WARN),
        SHARES_MEMORY,
    ),
    case(
        SECURITY,
        "warning",
        vcjob(template=PROBES_A_HOST),
        vcjob(),
        namespace({ENFORCE_LABEL: "baseline"}),
    ),
    case(SECURITY, "error", pytorch(template=pod(hostPID=True)), pytorch(), namespace(STRICT)),
    case(SECURITY, "error", c.job(pod(hostPID=True)), c.job(pod()), namespace(STRICT)),
    case(
        SECURITY,
        "error",
        c.runtime(c.replicated("node", c.node_pod(hostPID=True), trains=True)),
        c.runtime(),
        [namespace(STRICT), c.train_job()],
    ),
    case(PRIORITY, "error", namespace(TEAM), namespace(), vcjob(template=NODE_CRITICAL)),
    case(PRIORITY, "warning", namespace(TEAM, WARN), namespace(), vcjob(template=NODE_CRITICAL)),
    case(
        PRIORITY,
        "error",
        vcjob(priorityClassName="system-cluster-critical"),
        vcjob(priorityClassName="urgent"),
        [namespace(TEAM), OURS],
    ),
    *(
        case(
            PRIORITY,
            "error",
            priority(1),
            harmless,
            [namespace(TEAM), OURS, service(priorityClassName="theirs")],
        )
        for harmless in (
            priority(0),
            priority(1, globalDefault=True),
            priority(1, preemptionPolicy="Never"),
            priority(101, marks={labels.FOR_TEAMS: "true"}),
        )
    ),
    case(
        PRIORITY,
        "error",
        priority(101),
        priority(100),
        [*WHOLE, namespace(TEAM), OURS, vcjob(priorityClassName="theirs")],
        complete=True,
    ),
    case(
        AFFINITY,
        "error",
        vcjob(template=pod(affinity=avoiding(namespaceSelector={"matchLabels": {"a": "b"}}))),
        vcjob(template=pod(affinity=avoiding(namespaces=[]))),
        NO_AFFINITY,
    ),
    case(
        AFFINITY,
        "error",
        quota({"count/pods": "0"}, scopes=[ACROSS["scopeName"]]),
        quota({"pods": 1}, scopes=[ACROSS["scopeName"]]),
        service(affinity=avoiding(is_required=False, namespaces=["ml"])),
    ),
    case(
        "pod-outside-teams",
        "error",
        namespace(),
        namespace(TEAM),
        [*outsiders("Deny"), service(tolerations=[labels.TOLERATION])],
    ),
    case(
        "pod-outside-teams",
        "warning",
        service(tolerations=[labels.TOLERATION]),
        service(tolerations=[{"key": "other", "operator": "Exists"}]),
        outsiders("Warn"),
    ),
    case(
        "gang-fits-resource-quota",
        "error",
        quota({"count/pods": 3}),
        quota({"count/pods": 4, "count/services": 1, "services.nodeports": 0}),
        vcjob(),
    ),
]
