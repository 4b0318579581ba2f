"""What release 0.1.0 stored for a team on YuniKorn with `gangSlots: {h100: [6, 2, 2]}`."""

from pulumi_batchml.commands.prepare.team import TeamView
from pulumi_batchml.core.model.description import Description
from tests.support.paths import ROOT


def described_with_slots():
    file = ROOT / "tests/compatibility/team-with-slots-0.1.0.json"
    return Description.from_json(file.read_text())


def view_with_slots():
    return TeamView(described_with_slots())
