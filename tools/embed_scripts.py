"""Copies examples/scripts/ into each ConfigMap that has a key of a script's name."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]
_HOLDERS = ("examples/**/*.yaml", "src/**/init/templates/job.yaml", "docs/researchers.md")
_BLOCK = re.compile(r"^  (\w+\.py): \|\n(?:\n*    .*\n)*", re.MULTILINE)


def embedded() -> dict[Path, str]:
    """What each file that holds a script should say."""

    def current(block: re.Match[str]) -> str:
        script = (ROOT / "examples/scripts" / block[1]).read_text(encoding="utf-8")
        return f"  {block[1]}: |\n{textwrap.indent(script, '    ')}"

    files = (file for pattern in _HOLDERS for file in ROOT.glob(pattern))
    texts = {f: f.read_text(encoding="utf-8") for f in files if "node_modules" not in f.parts}
    return {file: _BLOCK.sub(current, text) for file, text in texts.items() if _BLOCK.search(text)}


if __name__ == "__main__":
    for file, text in embedded().items():
        file.write_text(text, encoding="utf-8")
