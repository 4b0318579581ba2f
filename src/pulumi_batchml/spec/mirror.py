"""The registries that stand in for the public ones."""

from typing import TYPE_CHECKING, Annotated, Unpack

from pydantic import AfterValidator

from pulumi_batchml.spec.base import Spec, matching

if TYPE_CHECKING:
    from pulumi_batchml.spec import keywords

# A first segment with no dot and no port would be an account on Docker Hub.
_HOST = r"([A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+(:\d+)?|[A-Za-z0-9-]+:\d+|localhost)"
_PREFIX = rf"{_HOST}(/[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*)*"
_EXAMPLE = "111122223333.dkr.ecr.us-west-2.amazonaws.com"
_TRIMMED = AfterValidator(lambda text: text.rstrip("/"))

ImagePrefix = Annotated[
    str,
    _TRIMMED,
    matching(_PREFIX, "a registry's host and a lower-case path, with no scheme", f"{_EXAMPLE}/ml"),
]
ChartRepository = Annotated[
    str,
    _TRIMMED,
    matching(
        rf"oci://{_PREFIX}|https://[\w.-]+(:\d+)?(/[\w.~%+-]+)*",
        "an oci:// prefix or an https:// chart repository, with no login in it",
        f"oci://{_EXAMPLE}/charts",
    ),
]


class MirrorSpec(Spec):
    """Your own copies of the charts and images. See [Mirrors](mirror.md)."""

    charts: ChartRepository | None = None
    """An `oci://` prefix or an `https://` repository that holds each chart under its own name.
    Unset: each comes from its project."""
    images: ImagePrefix | None = None
    """What is put before each image's full name, registry included. Unset: nothing."""

    if TYPE_CHECKING:

        def __init__(self, **keys: Unpack[keywords.MirrorKeys]) -> None: ...
