"""Tags that every AWS service and Karpenter accept."""

import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from pulumi_batchml.spec.base import SpecError
from pulumi_batchml.spec.outputs import OUTPUT

MAX_TAGS = 40
"""AWS allows a resource 50. The rest are for ours, Karpenter's and EKS's."""

_MAX_KEY, _MAX_VALUE = 128, 256
_PUNCTUATION = "_.:/=+-@"
_OF_KARPENTER = (
    "eks:eks-cluster-name",
    "karpenter.sh/nodepool",
    "karpenter.sh/nodeclaim",
    "karpenter.k8s.aws/ec2nodeclass",
)
# Besides names, these choose the subnets and security groups of nodes and load balancers.
_OF_PLATFORM = ("name", "karpenter.sh/discovery")
_PLATFORM_PREFIXES = ("batchml.io/", "kubernetes.io/role/")


def is_refused_by_karpenter(key: str) -> bool:
    """Whether an EC2NodeClass with this tag is invalid."""
    return not key or key in _OF_KARPENTER or key.startswith("kubernetes.io/cluster")


def _check_tags(tags: Any) -> Any:
    if not isinstance(tags, Mapping):
        return {} if tags == "" else tags
    if len(tags) > MAX_TAGS:
        cause = f"there are {len(tags)} tags, and AWS's limit of 50 also counts the platform's own"
        raise SpecError(cause, f"keep {MAX_TAGS} or fewer")
    seen: dict[str, str] = {}
    for key, value in tags.items():
        _check_text("key", key, _MAX_KEY, str(key))
        _check_key(key)
        _check_text("value", value, _MAX_VALUE, key)
        if (first := seen.setdefault(key.lower(), key)) != key:
            raise SpecError(f"IAM ignores case, and takes this for {first}", "keep one", key)
    return tags


def _check_key(key: str) -> None:
    folded = key.lower()  # IAM's keys ignore case.
    if not key.strip():
        raise SpecError("a key is empty", "name it or remove it")
    if folded.startswith("aws:"):
        owner = "AWS"
    elif is_refused_by_karpenter(folded):
        owner = "Karpenter"
    elif folded in _OF_PLATFORM or folded.startswith(_PLATFORM_PREFIXES):
        owner = "the platform"
    else:
        return
    raise SpecError(f"{owner} keeps this key for itself", "use another key", key)


def _check_text(what: str, text: Any, most: int, key: str) -> None:
    if text is None:
        raise SpecError(f"the {what} is missing", 'give one, or "" for an empty value', key)
    if not isinstance(text, str):
        cause = f"YAML did not read the {what} as text, and may have changed it (0123 is 83)"
        raise SpecError(cause, 'put it in quotes, as in "0123"', key)
    if len(text) > most:
        raise SpecError(f"the {what} has {len(text)} characters", f"shorten it to {most}", key)
    for char in text:
        if char not in _PUNCTUATION and unicodedata.category(char)[0] not in "LNZ":
            fix = f"use letters, digits, spaces and {' '.join(_PUNCTUATION)}"
            raise SpecError(f"IAM refuses {char!r} in a tag's {what}", fix, key)


Tags = Annotated[dict[str, Annotated[str, OUTPUT]], BeforeValidator(_check_tags)]
