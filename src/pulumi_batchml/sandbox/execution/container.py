"""One container of a pod, through all its restarts."""

import math
import signal
import time

from pulumi_batchml.core.kube.objects import Manifest, dig, timestamp
from pulumi_batchml.sandbox.execution.cluster import MissingError
from pulumi_batchml.sandbox.execution.probes import Prober
from pulumi_batchml.sandbox.execution.process import Process, StartError
from pulumi_batchml.sandbox.execution.runtime import Runtime

_FIRST_BACK_OFF, _LONGEST_BACK_OFF, _FORGIVEN_AFTER = 10, 300, 600
_START_ERROR, _KILLED = 128, 137
_MESSAGE_BYTES = 4096


def back_off(previous: float | None, ran_for: float) -> float:
    """A kubelet restarts at once the first time, then after 10 s, 20 s and so on."""
    if previous is None or ran_for > _FORGIVEN_AFTER:
        return 0
    return min(max(2 * previous, _FIRST_BACK_OFF), _LONGEST_BACK_OFF)


class Container:
    def __init__(self, spec: Manifest, policy: str, runtime: Runtime, waits_as: str) -> None:
        self.spec, self.policy, self._runtime = spec, policy, runtime
        self.process: Process | None = None
        self.has_started = self.is_ready = False
        self.runs = 0
        self._state: Manifest = {"waiting": {"reason": waits_as}}
        self._last_state: Manifest = {}
        self._prober: Prober | None = None
        self._back_off: float | None = None
        self._began = self._next_start = 0.0
        self._kill_at = math.inf
        self._killed_as = "Error"

    @property
    def exit_code(self) -> int | None:
        code: int | None = dig(self._state, "terminated", "exitCode")
        return code

    @property
    def is_done(self) -> bool:
        """Whether it has ended, and its policy leaves it so."""
        ends = {"Always": False, "OnFailure": self.exit_code == 0, "Never": True}
        return self.exit_code is not None and ends[self.policy]

    def status(self) -> Manifest:
        return {
            "name": self.spec["name"],
            "image": self.spec["image"],
            "imageID": "",
            "state": self._state,
            "lastState": self._last_state,
            "ready": self.is_ready,
            "started": self.has_started,
            "restartCount": max(self.runs - 1, 0),
        }

    def observe(self) -> bool:
        """Whether it has just ended."""
        if self.process is None:
            return False
        if time.monotonic() >= self._kill_at:
            self.process.send(signal.SIGKILL)
        if (code := self.process.exit_code()) is None:
            return False
        reason = {0: "Completed", _KILLED: self._killed_as}.get(code, "Error")
        self._end(code, reason, self._last_words(self.process, code))
        return True

    def keep_running(self) -> None:
        if self.process or self.is_done:
            return
        if time.monotonic() < self._next_start:
            message = f"back-off {self._back_off:.0f}s restarting failed container"
            self._wait_as("CrashLoopBackOff", f"{message}={self.spec['name']}")
            return
        try:
            self.process = self._runtime.run(self.spec)
        except MissingError as error:
            self._runtime.complain(self.spec, "Failed", f"Error: {error}")
            self._wait_as("CreateContainerConfigError", str(error))
        except StartError as error:
            self._runtime.complain(self.spec, "Failed", f"Error: {error}")
            self._begin()
            self._end(_START_ERROR, "StartError", str(error))
        else:
            self._begin()
            self._watch(Prober(self.spec, self._runtime.address, self.process))

    def _wait_as(self, reason: str, message: str) -> None:
        self._become({"waiting": {"reason": reason, "message": message}})

    def stop(self, grace_seconds: float) -> None:
        """Its hook and SIGTERM now, and SIGKILL after the time. A later call can shorten that."""
        process, prober, is_first = self.process, self._prober, self._kill_at == math.inf
        if not (process and prober):
            return
        self._kill_at = min(self._kill_at, time.monotonic() + grace_seconds)

        def ask() -> None:
            if hook := dig(self.spec, "lifecycle", "preStop"):
                prober.passes(hook)
            process.send(signal.SIGTERM)

        if is_first:
            self._runtime.network.start_thread(ask)

    def kill_for_memory(self) -> bool:
        """Whether it ran."""
        if process := self.process:
            self._killed_as = "OOMKilled"
            process.send(signal.SIGKILL)
        return process is not None

    def abandon(self) -> None:
        """Ends it at once, for a pod whose status is no longer written."""
        if self.process and self._prober:
            self._prober.is_over = True
            self.process.send(signal.SIGKILL)
            self.process.wait()
            self.process = None

    def settle(self) -> None:
        """In a pod that has been stopped, no container waits any longer."""
        if "waiting" in self._state:
            unknown = {"terminated": {"exitCode": _KILLED, "reason": "ContainerStatusUnknown"}}
            self._state, self._last_state = self._last_state or unknown, {}

    def _become(self, state: Manifest) -> None:
        if "terminated" in self._state:
            self._last_state = self._state
        self._state = state

    def _begin(self) -> None:
        self._become({"running": {"startedAt": timestamp()}})
        self._began, self._kill_at, self._killed_as = time.monotonic(), math.inf, "Error"
        self.runs += 1

    def _end(self, code: int, reason: str, message: str) -> None:
        if self._prober:
            self._prober.is_over = True
        self.process, self._prober, self.has_started, self.is_ready = None, None, False, False
        ended = {"exitCode": code, "reason": reason, "finishedAt": timestamp()}
        ended |= self._state["running"] | ({"message": message} if message else {})
        self._state = {"terminated": ended}
        self._back_off = back_off(self._back_off, time.monotonic() - self._began)
        self._next_start = time.monotonic() + self._back_off

    def _last_words(self, process: Process, code: int) -> str:
        written = self._runtime.message_file(self.spec).read_bytes()[-_MESSAGE_BYTES:]
        falls_back = self.spec.get("terminationMessagePolicy") == "FallbackToLogsOnError"
        return written.decode(errors="replace") or (process.tail() if code and falls_back else "")

    def _watch(self, prober: Prober) -> None:
        self._prober = prober
        if dig(self.spec, "lifecycle", "postStart") or "startupProbe" in self.spec:
            self._runtime.network.start_thread(lambda: self._await_start(prober))
        else:
            self._note_start(prober)

    def _await_start(self, prober: Prober) -> None:
        hook, probe = dig(self.spec, "lifecycle", "postStart"), self.spec.get("startupProbe")
        is_up = (not hook or prober.passes(hook)) and (
            not probe or next(prober.verdicts(probe), False)
        )
        if prober.is_over:
            return
        if is_up:
            self._note_start(prober)
        else:
            self.stop(self._runtime.grace_seconds)

    def _note_start(self, prober: Prober) -> None:
        def follow_readiness() -> None:
            for passed in prober.verdicts(self.spec["readinessProbe"]):
                self.is_ready = passed

        def follow_liveness() -> None:
            if not all(prober.verdicts(self.spec["livenessProbe"])):
                self.stop(self._runtime.grace_seconds)

        self.has_started, self.is_ready = True, "readinessProbe" not in self.spec
        if "readinessProbe" in self.spec:
            self._runtime.network.start_thread(follow_readiness)
        if "livenessProbe" in self.spec:
            self._runtime.network.start_thread(follow_liveness)
