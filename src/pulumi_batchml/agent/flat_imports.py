"""Imports the package from the script's own folder, where each file has its module's name.

A ConfigMap's keys cannot hold a slash. The webhook's is mounted whole, without a list of paths, so
that a pod of any release can start from that of any other. This is the top of its script.
"""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path


class FlatFinder:
    @staticmethod
    def find_spec(fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        folder = Path(__file__).parent
        if (file := folder / f"{fullname}.py").exists():
            return spec_from_file_location(fullname, file)
        is_package = any(folder.glob(f"{fullname}.*.py"))
        return ModuleSpec(fullname, None, is_package=True) if is_package else None


if __name__ == "__main__":
    sys.meta_path.insert(0, FlatFinder)
