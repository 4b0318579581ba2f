"""Files and objects that cannot be read."""

from tests.rules.advice.edits import as_in_good, create, delete, leaves, put, rewrite, said, then
from tests.rules.advice.scenes import in_cluster, in_folder
from tests.rules.cases.case import VOLCANO
from tests.support import clusters as c


def file(name, text):
    return {"kind": "File", "metadata": {"name": name}, "text": text}


def correct(reader):
    if reader.fault.path == ("kind",):
        return then(put("kind", said(r"did you mean (\w+)")), leaves("operator-gang-scheduler"))(
            reader
        )
    return as_in_good(reader)


EXCLUDE = create(file("arguments", "--exclude=odd.yaml"))
CLUSTERS = "clusters: {one: {paths: [0.yaml, 1.yaml]}, other: {paths: [0.yaml, 2.yaml]}}"

ADVICE = {
    "file-readable": {
        "correct it": rewrite(r"\[$", "[]"),
        "check what it renders to": rewrite(r"\{\{.*\}\}", ""),
        "leave it out with --exclude": EXCLUDE,
    },
    "object-valid": {"correct it; until then it is not checked": correct},
    "kind-not-read": {"check the job or the pods that it makes": then(delete, create(c.vcjob()))},
    "trainer-runtime-exists": {
        "add the runtime to the input": create(c.edited(c.runtime(), "metadata.name", "troch")),
        "correct runtimeRef": as_in_good,
    },
    "object-defined-twice": {
        "keep one": lambda reader: reader.objects.pop(),
        "give each a cluster of its own under clusters in <name>": create(file("<name>", CLUSTERS)),
    },
}

QUEUE = "apiVersion: scheduling.volcano.sh/v1beta1\nkind: Queue\nmetadata: {name: odd}\n"
STRANGER = c.obj("example.com/v1", "Sweep", "train", "ml", spec={"template": c.pod()})
SCENES = [
    in_folder("file-readable", [file("odd.yaml", f"{QUEUE}items: [")]),
    in_folder("file-readable", [file("odd.yaml", f"{QUEUE}{{{{ include .Values.spec }}}}")]),
    in_cluster("kind-not-read", [*VOLCANO, STRANGER]),
]
