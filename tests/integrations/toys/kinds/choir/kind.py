from pulumi_batchml.core.jobs import fields
from pulumi_batchml.core.jobs.kind import AdmissionView, JobKind
from pulumi_batchml.core.jobs.membership import enrolled, family_of_pods
from pulumi_batchml.core.model.gang import Gang, Role


class ChoirKind(JobKind):
    api_version = "choir.example/v1"
    kind = "Choir"
    operator = "choir"

    def read_among(self, entry, around):
        path = ("spec", "template")
        template = fields.pod_template(entry.value, path)
        pods = fields.count(entry.value, ("spec", "voices"), 1)
        roles = (Role("voice", pods, pods, template, fields.size_of(template), path),)
        gang = Gang(
            self.kind,
            entry.name,
            entry.namespace,
            roles,
            minimum=pods,
            queue=None,
            scheduler=None,
            entry=entry,
            family=family_of_pods(roles, around),
        )
        return enrolled(gang)

    def set_lifecycle(self, job):
        job["spec"]["template"]["spec"].setdefault("restartPolicy", "OnFailure")

    def admission_view(self):
        return AdmissionView(
            queue="''",
            queue_field="",
            default_scheduler="''",
            counts_limits="true",
            roles="[{'replicas': dyn(object.spec.voices), 'template': dyn(object.spec.template)}]",
        )


PROVIDES = (ChoirKind(),)
