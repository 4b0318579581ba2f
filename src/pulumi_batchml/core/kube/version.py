"""Release numbers."""


def version_tuple(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))
