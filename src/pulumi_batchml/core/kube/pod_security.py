"""The baseline Pod Security Standard as a table, from which the guard and the rules both work."""

from dataclasses import dataclass
from functools import cached_property

ENFORCE_LABEL = "pod-security.kubernetes.io/enforce"
EACH = "[]"
"""The step of a path that stands for every item of a list."""

CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")
TEMPLATE_PATHS = {
    ("", "Pod"): (),
    ("", "ReplicationController"): ("spec", "template"),
    ("apps", "DaemonSet"): ("spec", "template"),
    ("apps", "Deployment"): ("spec", "template"),
    ("apps", "ReplicaSet"): ("spec", "template"),
    ("apps", "StatefulSet"): ("spec", "template"),
    ("batch", "CronJob"): ("spec", "jobTemplate", "spec", "template"),
    ("batch", "Job"): ("spec", "template"),
}
"""Kubernetes' own kinds that make pods, and where each keeps its template."""

APPARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/"
APPARMOR_DEFAULT, APPARMOR_LOCAL = "runtime/default", "localhost/"

BASELINE_CAPABILITIES = (
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
)
_CAPABILITIES_BY_EXCEPTION = ("IPC_LOCK", "SYS_NICE", "SYS_PTRACE", "SYS_RESOURCE")
_SYSCTLS = (
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
)
_SELINUX_TYPES = ("", "container_t", "container_init_t", "container_kvm_t", "container_engine_t")
_PROFILES = ("RuntimeDefault", "Localhost")
_HANDLERS = (
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
    "lifecycle.postStart",
    "lifecycle.preStop",
)


@dataclass(frozen=True)
class Control:
    """A field of a pod's spec or of a container, which may be unset or have an allowed value."""

    field: str
    allowed: tuple[str | int | bool, ...]
    fix: str = "remove it"
    exception: str | None = None
    """The team's exception that allows any value."""
    excepted_values: tuple[str, ...] = ()
    """Values that the exception of the same name allows."""
    varies: bool = False
    """Whether some supported releases of Kubernetes leave it out of their own check."""
    since: int = 0
    """The first minor version of the standard that has it."""

    @cached_property
    def steps(self) -> list[str]:
        return self.field.replace(EACH, f".{EACH}").split(".")


_TO_DEFAULT = "remove it, or set it to RuntimeDefault"
_OF_BOTH = (
    Control("securityContext.appArmorProfile.type", _PROFILES, _TO_DEFAULT),
    Control("securityContext.seccompProfile.type", _PROFILES, _TO_DEFAULT, since=19),
    Control("securityContext.seLinuxOptions.type", _SELINUX_TYPES),
    Control("securityContext.seLinuxOptions.user", ("",)),
    Control("securityContext.seLinuxOptions.role", ("",)),
    Control("securityContext.windowsOptions.hostProcess", (False,)),
)
POD_CONTROLS: tuple[Control, ...] = (
    Control("hostNetwork", (False,), exception="hostNetwork"),
    Control("hostPID", (False,)),
    Control(
        "hostIPC",
        (False,),
        "remove it and mount an emptyDir with medium: Memory at /dev/shm",
        exception="hostIPC",
    ),
    Control("volumes[].hostPath", (), "use an emptyDir or a volume claim"),
    Control("securityContext.sysctls[].name", _SYSCTLS),
    *_OF_BOTH,
)
CONTAINER_CONTROLS: tuple[Control, ...] = (
    Control("securityContext.privileged", (False,)),
    Control(
        "securityContext.capabilities.add[]",
        BASELINE_CAPABILITIES,
        excepted_values=_CAPABILITIES_BY_EXCEPTION,
    ),
    Control("ports[].hostPort", (0,), exception="hostNetwork"),
    # From 1.35, Kubernetes allows it in a user namespace.
    Control("securityContext.procMount", ("Default",), varies=True),
    *_OF_BOTH,
    *(
        Control(f"{handler}.{action}.host", ("",), varies=True, since=34)
        for handler in _HANDLERS
        for action in ("httpGet", "tcpSocket")
    ),
)
