"""Keeps each integration's names in its own folder. import-linter does the same for imports."""

import ast
import re
import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import pulumi_batchml
from pulumi_batchml.core.jobs.kinds import JOB_KINDS
from pulumi_batchml.core.jobs.timed import TimedKind
from pulumi_batchml.core.release import Release
from pulumi_batchml.integrations.registry import FOLDERS, provided

PACKAGE = Path(pulumi_batchml.__file__).parent

# Ordinary words, which the folder of that name does not own.
_COMMON = {"batch", "mpi", "job"}
# Users read the docstrings here as help, and those may give examples.
_DOCUMENTED = ("spec/*", "cli/*", "components/*", "*/components/*", "*/rules*")
ALLOWED = {
    "integrations/registry.py": "*",
    "moved/*": "*",
    # Where two integrations meet.
    "integrations/schedulers/*exceptions.py": "kinds.*",
    "integrations/kueue/exception*": "kinds.* schedulers.*",
    "integrations/kinds/volcano_job/*": "schedulers.volcano",
    "integrations/kinds/*/federation_rules.py": "karmada",
    # Advice for users: what an old release lacks, and what to try instead.
    "integrations/kinds/*/release.py": "schedulers.*",
    "integrations/schedulers/kai/sandbox.py": "schedulers.coscheduling",
    # Released class names, config keys, and a key that a running sandbox has stored.
    "__init__.py": "karmada",
    "components/plugin/descriptions.py": "karmada",
    "spec/federation.py": "karmada",
    "spec/controllers.py": "kinds.jobset accelerators.*",
    "sandbox/lifecycle.py": "karmada",
    "sandbox/supervisor.py": "karmada",
    # The resources that quotas count, and what EC2 and Karpenter say of them.
    "core/kube/resources.py": "accelerators.*",
    "core/catalog/*": "accelerators.*",
}
"""By file, the folders whose names it may use."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONGEST = 3


def owners() -> dict[str, str]:
    """Each name, in lower case and with no separator, and the folder that it belongs to."""
    names = {folder.rpartition(".")[2].replace("_", ""): folder for folder in FOLDERS}
    for kind in (kind for kind in JOB_KINDS if not kind.is_native):
        module = type(kind.makes if isinstance(kind, TimedKind) else kind).__module__
        names[kind.kind.lower()] = ".".join(module.split(".")[2:4])
    for release in provided("release", Release):  # KubeRay is `ray` too.
        title = release.title.lower()
        if own := next((names[name] for name in names if title.endswith(name)), None):
            names[title] = own
    return {name: folder for name, folder in names.items() if name not in _COMMON}


def misplaced(package: Path = PACKAGE) -> Iterator[str]:
    names = owners()
    for file in sorted(package.rglob("*.py")):
        path = file.relative_to(package).as_posix()
        for number, line in _lines(file, any(fnmatch(path, one) for one in _DOCUMENTED)):
            for name in sorted(_phrases(line) & names.keys()):
                if not _may_name(path, names[name]):
                    yield f"{path}:{number}: {name} belongs in integrations.{names[name]}"


def _may_name(path: str, folder: str) -> bool:
    is_own = path.startswith(f"integrations/{folder.replace('.', '/')}/")
    is_sibling = path.startswith("integrations/kinds/") and folder.startswith("kinds.")
    listed = (one for files, own in ALLOWED.items() if fnmatch(path, files) for one in own.split())
    return is_own or is_sibling or any(fnmatch(folder, one) for one in listed)


def _lines(file: Path, is_documented: bool) -> Iterator[tuple[int, str]]:
    text = file.read_text(encoding="utf-8")
    prose: set[int] = set()
    for node in ast.walk(ast.parse(text)) if is_documented else ():
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        is_help = isinstance(node, ast.keyword) and node.arg == "help"
        if isinstance(node, ast.Expr | ast.keyword) and (is_docstring or is_help):
            prose.update(range(node.lineno, (node.end_lineno or 0) + 1))
    return (pair for pair in enumerate(text.splitlines(), 1) if pair[0] not in prose)


def _phrases(line: str) -> set[str]:
    """YuniKornQueue holds `yunikorn`, and train_jobs `trainjob`. An array holds no `ray`."""
    found = set()
    for token in re.findall(r"\w+", line):
        words = [word.lower() for word in _WORD.findall(token)]
        for start in range(len(words)):
            for length in range(1, _LONGEST + 1):
                phrase = "".join(words[start : start + length])
                found |= {phrase, phrase.removesuffix("s")}
    return found


if __name__ == "__main__":
    if faults := list(misplaced()):
        sys.exit("\n".join([*faults, "fix: move it there, and ask for it through the registry"]))
