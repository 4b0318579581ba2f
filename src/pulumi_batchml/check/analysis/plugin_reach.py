"""Whether a DaemonSet gets onto a pool's nodes."""

from pulumi_batchml.check.analysis.daemons import Daemon, device_plugins
from pulumi_batchml.check.analysis.pools import Pool
from pulumi_batchml.core.kube.placement import node_terms, unmet_requirement

# Node feature discovery adds such labels once a node runs.
_DISCOVERED = "feature.node.kubernetes.io/"


def kept_off(daemon: Daemon, pool: Pool, has_discovery: bool) -> tuple[str, str] | None:
    """Why it does not, and the fix."""
    if unmet := unmet_label(daemon, pool, has_discovery):
        return f"needs a node with {unmet}, which is not a label", "add that label to the pool"
    if taint := daemon.barred_by(pool.taints):
        fix = f"add the toleration {{key: {taint['key']}, operator: Exists}}"
        return f"does not tolerate the taint {taint['key']}", fix
    return None


def unmet_label(daemon: Daemon, pool: Pool, has_discovery: bool) -> str | None:
    keys = {expression["key"] for term in node_terms(daemon.pod_spec) for expression in term}
    prefixes = (_DISCOVERED, *(p for plugin in device_plugins() for p in plugin.label_prefixes))
    late = dict.fromkeys(key for key in keys if has_discovery and key.startswith(prefixes))
    unmet = None
    for machine in pool.machines:
        if (unmet := unmet_requirement(daemon.pod_spec, {**late, **machine.labels})) is None:
            break
    return unmet
