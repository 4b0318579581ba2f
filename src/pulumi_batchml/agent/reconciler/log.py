"""The reconciler's log and its metrics. Any thread may write to them."""

import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_PREFIX = "batchml_reconciler_"


class Metrics:
    """In Prometheus's text format. A name that ends in `_total` is a counter."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._values: dict[str, dict[str, float]] = {}

    def add(self, name: str, amount: float = 1, **labels: str) -> None:
        with self._lock:
            values, key = self._values.setdefault(name, {}), _braces(labels)
            values[key] = values.get(key, 0) + amount

    def set(self, name: str, value: float) -> None:
        self._replace(name, {"": value})

    def set_by(self, name: str, label: str, values: Mapping[str, float]) -> None:
        self._replace(name, {_braces({label: key}): value for key, value in values.items()})

    def text(self) -> str:
        lines = []
        with self._lock:
            for name, values in sorted(self._values.items()):
                kind = "counter" if name.endswith("_total") else "gauge"
                lines.append(f"# TYPE {_PREFIX}{name} {kind}\n")
                lines += (f"{_PREFIX}{name}{key} {value}\n" for key, value in values.items())
        return "".join(lines)

    def _replace(self, name: str, values: Mapping[str, float]) -> None:
        with self._lock:
            self._values[name] = dict(values)


METRICS = Metrics()


def say(text: str) -> None:
    sys.stdout.write(f"{text}\n")
    sys.stdout.flush()


def complain(text: str) -> None:
    sys.stderr.write(f"failed: {text}\n")
    sys.stderr.flush()


class ExpectedError(Exception):
    """One whose message says all, without a traceback."""


@contextmanager
def surviving(work: str) -> Iterator[None]:
    """Whatever goes wrong in this work, the rest goes on."""
    try:
        yield
    except ExpectedError as error:
        complain(f"{work}: {error}")
    except Exception:
        METRICS.add("faults_total")
        complain(f"{work}: {traceback.format_exc()}")


def _braces(labels: Mapping[str, str]) -> str:
    pairs = ",".join(f'{key}="{value}"' for key, value in labels.items())
    return f"{{{pairs}}}" if pairs else ""
