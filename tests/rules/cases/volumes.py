from tests.rules.cases.case import VOLCANO, on
from tests.rules.cases.gangs import WHOLE
from tests.support import clusters as c
from tests.support.clusters import ZONE, edited, pod, pytorch, vcjob

ONCE, MANY = "ReadWriteOnce", "ReadWriteMany"
HERE, ELSEWHERE = "us-west-2a", "us-west-2b"
SMALL = {"cpu": "1", "memory": "1Gi"}


def storage_class(name="gp3", driver="ebs.csi.aws.com", zones=(), **fields):
    fields = {"provisioner": driver, "volumeBindingMode": "WaitForFirstConsumer"} | fields
    if zones:
        term = {"key": "topology.ebs.csi.aws.com/zone", "values": list(zones)}
        fields["allowedTopologies"] = [{"matchLabelExpressions": [term]}]
    return c.obj("storage.k8s.io/v1", "StorageClass", name, **fields)


def claim_spec(mode=ONCE, kind="gp3", **spec):
    size = {"requests": {"storage": "100Gi"}}
    return {"accessModes": [mode], "storageClassName": kind, "resources": size} | spec


def claim(mode=ONCE, name="data", **spec):
    return c.obj("v1", "PersistentVolumeClaim", name, "ml", spec=claim_spec(mode, **spec))


def volume(zone=None, name="disk", mode=ONCE, labels=None, driver="ebs.csi.aws.com", **spec):
    spec |= {"accessModes": [mode], "csi": {"driver": driver}, "storageClassName": "gp3"}
    if zone:
        terms = [{"matchExpressions": [c.one_of(ZONE, zone)]}]
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
    return c.obj("v1", "PersistentVolume", name, labels=labels, spec=spec)


def with_volumes(sources, size=c.SIZE, **spec):
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in sources]
    volumes = [{"name": name, **source} for name, source in sources.items()]
    return pod(size, container={"volumeMounts": mounts}, volumes=volumes, **spec)


def mounting(*claims, **options):
    sources = {name: {"persistentVolumeClaim": {"claimName": name}} for name in claims}
    return with_volumes(sources, **options)


def own_claims(**spec):
    template = {"volumeClaimTemplate": {"spec": claim_spec(**spec)}}
    return with_volumes({"scratch": {"ephemeral": template}})


def spark_claim(name):
    key = "spark.kubernetes.executor.volumes.persistentVolumeClaim.data.options"
    return c.spark(sparkConf={f"{key}.claimName": name, f"{key}.storageClass": "gp3"})


def spark_volume(**mounted_by):
    mounts = {role: {"volumeMounts": [{"name": "data"}]} for role in mounted_by}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    return c.spark(volumes=volumes, **mounts)


case = on([*VOLCANO, storage_class(), storage_class("efs", "efs.csi.aws.com")])

ALL_MOUNT, ONE_MOUNTS = vcjob(template=mounting("data")), vcjob(1, mounting("data"))
TOGETHER = {
    "podAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"a": "b"}}}
        ]
    }
}
BOUND = [claim(volumeName="disk"), ONE_MOUNTS]
SHARED, MODE, IN_ZONE = "volume-shared-by-nodes", "volume-mode-offered", "volume-zone-reachable"

CASES = [
    case(SHARED, "error", claim(), claim(MANY, kind="efs"), ALL_MOUNT),
    case(SHARED, "error", ALL_MOUNT, ONE_MOUNTS, claim()),
    case(SHARED, "error", ALL_MOUNT, vcjob(template=own_claims()), claim()),
    case(
        SHARED,
        "error",
        ALL_MOUNT,
        edited(ALL_MOUNT, "spec.tasks.0.template.spec.containers.0.volumeMounts.0", None),
        claim(),
    ),
    # EFS attaches nothing, so nothing holds it to one node.
    case(SHARED, "warning", claim(kind="unseen"), claim(kind="efs"), ALL_MOUNT),
    case(SHARED, "error", claim("ReadWriteOncePod", kind="efs"), claim(kind="efs"), ALL_MOUNT),
    case(
        SHARED, "error", pytorch(2, mounting("data")), pytorch(2, master=mounting("data")), claim()
    ),
    case(
        SHARED,
        "warning",
        vcjob(template=mounting("data", size=SMALL)),
        vcjob(template=mounting("data", size=SMALL, labels={"a": "b"}, affinity=TOGETHER)),
        claim(),
    ),
    case(
        SHARED,
        "error",
        vcjob(volumes=[{"mountPath": "/data", "volumeClaim": claim_spec()}]),
        vcjob(volumes=[{"mountPath": "/data", "volumeClaim": claim_spec(MANY, "efs")}]),
    ),
    case(SHARED, "warning", spark_claim("data"), spark_claim("OnDemand"), claim()),
    case(SHARED, "warning", spark_volume(executor=True), spark_volume(driver=True), claim()),
    case(MODE, "error", claim(MANY), claim(MANY, kind="efs"), ALL_MOUNT),
    case(MODE, "error", [], volume(mode=MANY, driver="efs.csi.aws.com"), [claim(MANY), ALL_MOUNT]),
    case(
        MODE,
        "error",
        storage_class(parameters={"type": "gp3"}),
        storage_class(parameters={"type": "io2"}),
        [claim(MANY, volumeMode="Block"), ALL_MOUNT],
    ),
    case(MODE, "error", volume(mode="ReadOnlyMany"), volume(), BOUND),
    case(IN_ZONE, "error", volume(ELSEWHERE), volume(HERE), BOUND),
    case(IN_ZONE, "error", volume(labels={ZONE: ELSEWHERE}), volume(labels={ZONE: HERE}), BOUND),
    case(
        IN_ZONE,
        "error",
        volume(ELSEWHERE, claimRef={"name": "data", "namespace": "ml"}),
        volume(ELSEWHERE, claimRef={"name": "data", "namespace": "other"}),
        [claim(), ONE_MOUNTS],
    ),
    case(
        IN_ZONE,
        "error",
        storage_class(zones=[ELSEWHERE]),
        storage_class(zones=[HERE, ELSEWHERE]),
        vcjob(template=own_claims()),
    ),
    case(
        IN_ZONE,
        "error",
        volume(ELSEWHERE, "second"),
        volume(HERE, "second"),
        [
            c.pool(zones=[HERE, ELSEWHERE]),
            volume(HERE),
            claim(volumeName="disk"),
            claim(name="more", volumeName="second"),
            vcjob(1, mounting("data", "more")),
        ],
    ),
    case(
        "volume-binds-in-any-zone",
        "warning",
        storage_class(volumeBindingMode=None),
        storage_class(volumeBindingMode=None, zones=[HERE]),
        [claim(), ONE_MOUNTS],
    ),
    *(
        case("volume-claim-exists", "error", bad, good, [*WHOLE, ONE_MOUNTS], complete=True)
        for bad, good in (
            (edited(claim(), "metadata.namespace", "other"), claim()),
            (claim(kind="gp2"), claim()),
            (claim(volumeName="disk"), [claim(volumeName="disk"), volume(HERE)]),
        )
    ),
]
