"""Whether a service mesh, or Vault, injects a sidecar into a pod, as each decides by default."""

from dataclasses import dataclass

from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.placement import label_text
from pulumi_batchml.core.model.gang import Role

_ISTIO, _REVISION, _OF_NAMESPACE = "sidecar.istio.io/inject", "istio.io/rev", "istio-injection"
_VAULT = "vault.hashicorp.com/agent-"
_LINKERD = "linkerd.io/inject"
_LINKERD_NATIVE = [
    f"config.{stage}linkerd.io/proxy-enable-native-sidecar" for stage in ("", "beta.", "alpha.")
]
_DOMAINS = ("istio.io", "linkerd.io", "vault.hashicorp.com")


@dataclass(frozen=True)
class Injection:
    """A container that the pod is not known to get as a native sidecar."""

    mesh: str
    opt_out: str
    namespace: Entry | None
    """Where it is that, and not the pod, which asks for it."""
    is_proxy: bool = True


def injection(role: Role, namespace: Entry | None) -> Injection | None:
    marks = (*role.labels, *role.annotations)
    if namespace is None and not any(
        str(key).partition("/")[0].endswith(_DOMAINS) for key in marks
    ):
        return None
    found = _istio(role, namespace) or _linkerd(role, namespace)
    return found if found and not role.pod_spec.get("hostNetwork") else _vault(role)


def _vault(role: Role) -> Injection | None:
    keys = ("inject", "pre-populate-only", "enable-quit")
    is_on, *ends = (label_text(role.annotations.get(_VAULT + key)) == "true" for key in keys)
    if not is_on or any(ends):
        return None
    opt_out = f'set the annotation {_VAULT}pre-populate-only to "true"'
    return Injection("Vault", opt_out, None, is_proxy=False)


def _istio(role: Role, namespace: Entry | None) -> Injection | None:
    own, shared = role.labels, namespace.labels if namespace else {}
    if _OF_NAMESPACE in shared:  # With any other value it keeps a pod's own label from counting.
        is_chosen = shared[_OF_NAMESPACE] == "enabled"
    elif _REVISION in shared:
        is_chosen = True
    else:
        is_chosen, namespace = _REVISION in own or label_text(own.get(_ISTIO)) == "true", None
    if not is_chosen or label_text(own.get(_ISTIO, role.annotations.get(_ISTIO))) == "false":
        return None
    if label_text(role.annotations.get("sidecar.istio.io/nativeSidecar")) == "true":
        return None
    return Injection("Istio", f'set the label {_ISTIO} to "false"', namespace)


def _linkerd(role: Role, namespace: Entry | None) -> Injection | None:
    own = role.annotations
    marks = {**namespace.annotations, **own} if namespace else own
    if marks.get(_LINKERD) not in ("enabled", "ingress"):
        return None
    if any(label_text(marks.get(key)) == "true" for key in _LINKERD_NATIVE):
        return None
    opt_out = f"set the annotation {_LINKERD} to disabled"
    return Injection("Linkerd", opt_out, None if _LINKERD in own else namespace)
