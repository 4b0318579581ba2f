"""Going on while the API server does not list a kind of job, as when its webhook is down."""

from collections.abc import Mapping

from pulumi_batchml.agent.gate.actions import Wait
from pulumi_batchml.agent.gate.index import GangIndex
from pulumi_batchml.agent.gate.model import Gang, Job, Key, Pod
from pulumi_batchml.agent.reconciler.jobs import ListedKind


class StaleKinds:
    """Gangs of such a kind that run go on, and no other starts."""

    def __init__(self, index: GangIndex) -> None:
        self._index = index
        self.kinds: Mapping[tuple[str, str], ListedKind] = {}
        self._stand_ins: dict[str, Job] = {}

    def take(self, kinds: Mapping[tuple[str, str], ListedKind]) -> None:
        """Each owner of these kinds that is not listed gets a stand-in, or it would count as
        deleted, and its gang would lose the quota of any pod that is missing."""
        index, earlier = self._index, self._stand_ins
        self.kinds, self._stand_ins = kinds, {}
        owned: list[Pod | Job] = [*index.pods.values(), *index.jobs.values()] if kinds else []
        for one in owned:
            if one.owner and (kind := kinds.get(one.owner[:2])) and kind.is_for_gate:
                _, _, name, uid = one.owner
                if index.jobs.get(uid) == earlier.get(uid) or uid not in index.jobs:
                    job = Job(kind.api_version, kind.kind, one.namespace, name, uid)
                    self._stand_ins[uid] = job._replace(has_one_gang=kind.has_one_gang)
        for uid in earlier.keys() - self._stand_ins.keys():
            if index.jobs.get(uid) == earlier[uid]:
                index.put_job(uid, None)
        for uid, job in self._stand_ins.items():
            index.put_job(uid, job)

    def hold(self, gangs: Mapping[Key, Gang]) -> tuple[Mapping[Key, Gang], dict[Key, Wait]]:
        """The gangs, with those that must wait asking for nothing, and why they wait."""
        stale = {(kind.api_version, kind.kind) for kind in self.kinds.values()}
        held, waits = {}, {}
        for key, gang in gangs.items() if stale else ():
            if gang.job and gang.job[:2] in stale and gang.is_at_gate and not gang.inside:
                held[key] = gang._replace(wanted=None, spare=(), needs=())
                message = f"The API server does not list {gang.job.kind}s for the reconciler."
                waits[key] = Wait("incomplete", message)
        return {**gangs, **held} if held else gangs, waits
