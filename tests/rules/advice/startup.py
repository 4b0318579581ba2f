"""Launchers that cannot log in, and Ray that does not start."""

from dataclasses import replace

from tests.rules.advice.edits import in_pods, on, put, rewrite, then
from tests.rules.cases.startup import GROUP, HEAD, HOME, KEY, SERVER, SSHD, USER, VERSIONS


def in_named(path, value):
    """In the roles that the fix lists, of whichever kind of job."""

    def edit(reader):
        (job,) = reader.chosen
        spec = job["spec"]
        roles = spec.get("mpiReplicaSpecs") or {
            one["name"]: one if "tasks" in spec else one["template"]["spec"]
            for one in spec.get("tasks") or spec["template"]["spec"]["replicatedJobs"]
        }
        for name in reader.words["words"].split(" and "):
            put(f"template.spec.{path}", value)(replace(reader, chosen=[roles[name]]))

    return edit


def run_as_owner(reader):
    in_named("securityContext", {"runAsUser": 1000 * (reader.words["folder"] == HOME)})(reader)


def with_version(reader):
    is_ray = reader.words["program"] == "Ray"
    wanted = reader.words["version"] if is_ray else "py" + reader.words["version"].replace(".", "")
    rewrite(r"2\.\d+\.\d+" if is_ray else r"py3\d+", wanted)(reader)


IN_HOME = "the folder .ssh in that user's home"
LAUNCHER_ALONE = put("**.replicatedJobs.1.template.metadata.labels.<key>", None)

ADVICE = {
    KEY: {
        "remove fsGroup in the <words> pods": in_named("securityContext.fsGroup", None),
        f"set <field> to {IN_HOME}": put("<field>", HOME),
        f"set the argument <flag> of <field> to {IN_HOME}": put("<field>", [f"<flag>={HOME}"]),
        "set runAsUser to the owner of <folder> in the <words> pods": run_as_owner,
        "set runAsUser to the owner of <folder> in the <words> pods of <object>": run_as_owner,
        "set <field> to <n> in the <words> pods of <object>": in_named("<field>", "<n>"),
        "set runAsUser and fsGroup to a user of the image other than root, and <field> to "
        + IN_HOME: then(in_pods("spec.securityContext", USER | GROUP), put("<field>", HOME)),
    },
    SSHD: {
        **{
            f"run /usr/sbin/sshd -De in its place in the <words> pods{holder}": in_named(
                "containers.0.command", SERVER
            )
            for holder in ("", " of <object>, with an sshd_config that their user may use")
        },
        "keep the label <key> only on the job launcher of <object>": on("<object>", LAUNCHER_ALONE),
    },
    VERSIONS: {"give the <role> pods an image with <program> <version>": with_version},
    HEAD: {
        "raise the head's memory limit to <size>": put(
            "spec.headGroupSpec.**.limits.memory", "<size>"
        )
    },
}
