"""The names of a pool's objects, where its zones each have their own.

One zone's keep the pool's name, so that a pool can gain zones under running gangs.
"""


def in_zone(pool: str, zone: str) -> str:
    """No pool has a dot in its name."""
    return f"{pool}.{zone}"


def pool_of(name: str) -> str:
    """From the name of one of its NodePools or node classes."""
    return name.partition(".")[0]
