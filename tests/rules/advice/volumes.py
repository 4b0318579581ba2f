"""Volumes."""

from tests.rules.advice.edits import create, on, put, rewrite, then
from tests.rules.advice.fit import allow
from tests.rules.cases import volumes as cases
from tests.support import clusters as c

SHARED = " accessModes: <modes> and a class of shared storage, such as EFS or FSx"
SHARE = then(put("**.accessModes", "<modes>"), put("**.storageClassName", "efs"))


def own_volumes(reader):
    """Spark makes one for each executor under a name of its own."""
    reader.chosen[0]["spec"].pop("volumes", None)
    rewrite("^data$", "OnDemand" if "sparkConf" in reader.chosen[0]["spec"] else "data")(reader)
    for pod in reader.pods():
        own = {"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": cases.claim_spec()}}}
        pod["spec"]["volumes"] = [own, c.SHM]


def use_volume(zone):
    """Another, in place of the one that the claim would get."""

    def edit(reader):
        create(cases.storage_class("near", zones=[zone]), cases.claim(name="near", kind="near"))(
            reader
        )
        rewrite("^(data|gp3)$", "near")(reader)

    return edit


ADVICE = {
    "volume-claim-exists": {
        "create that claim in the job's namespace": create(cases.claim()),
        "correct the claimName": then(
            create(cases.claim(name="meant")), put("**.claimName", "meant")
        ),
        "create StorageClass/<name>": create(cases.storage_class("<name>")),
        "create PersistentVolume/<name>": create(cases.volume(name="<name>")),
        "correct that name in the claim": then(
            create(cases.volume(name="meant")), rewrite("^gp2$", "gp3"), rewrite("^disk$", "meant")
        ),
    },
    "volume-mode-offered": {
        "set its storageClassName to a class of shared storage, such as EFS or FSx": put(
            "spec.storageClassName", "efs"
        ),
        "bind it to a volume that has <mode>": then(
            create(cases.volume(name="meant", mode="<mode>")), put("spec.volumeName", "meant")
        ),
    },
    "volume-shared-by-nodes": {
        f"give <object>{SHARED}": on("<object>", SHARE),
        f"give that claim{SHARED}": SHARE,
        "give each pod an ephemeral volume of its own": own_volumes,
    },
    "volume-zone-reachable": {
        "allow <key> <zone> in <object>": on("<object>", allow("<key>", "<zone>")),
        "use a volume in <zone>": use_volume("<zone>"),
        "make those volumes in one zone": on(
            "PersistentVolume/", rewrite(cases.ELSEWHERE, cases.HERE)
        ),
    },
    "volume-binds-in-any-zone": {"create it anew with <field>: <value>": put("<field>", "<value>")},
}
