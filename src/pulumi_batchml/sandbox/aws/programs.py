"""The programs of the local AWS, which are fetched and built only once it is asked for."""

from importlib.util import find_spec
from pathlib import Path

from pulumi_batchml.core.model import versions
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.sandbox import go_build
from pulumi_batchml.sandbox.aws_provider.program import terraform_program
from pulumi_batchml.sandbox.cache import once
from pulumi_batchml.sandbox.programs import Programs, all_programs, built_on_demand

MODULE = "github.com/aws/karpenter-provider-aws"
DEVICE_CHART = Path(__file__).with_name("device_chart")


def aws_programs() -> Programs:
    if not all(map(find_spec, ("moto", "flask", "msgpack"))):
        raise BatchmlError(
            "the local AWS needs moto and msgpack\n"
            "  fix: install pulumi-batchml again with its extra, as in pip install '.[local-aws]'"
        )
    programs, charts = all_programs(), go_build.build_folder() / "aws-charts"

    def copy_charts() -> None:
        module = go_build.download(f"{MODULE}@v{versions.KARPENTER}")
        for name in ("karpenter", "karpenter-crd"):
            go_build.copy_tree(module / "charts" / name, charts / name)

    once(charts / "complete", copy_charts)
    terraform_program()
    built = built_on_demand("Karpenter for AWS", {"karpenter": f"{MODULE}/cmd/controller"})
    return Programs({**programs.paths, **built}, programs.data, aws=charts)
