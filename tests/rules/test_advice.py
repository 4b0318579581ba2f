"""Each alternative of each rule's fix, applied to each input on which the rule fires."""

import pytest

from pulumi_batchml.check.rules.registry import BY_ID
from tests.rules.advice.every import ADVICE, SCENES
from tests.rules.advice.harness import alternatives, follow, readings
from tests.rules.advice.plain import PLAIN

CHANGES_NO_INPUT = {"rule-crashed": "The fault is ours, and the advice is to report it."}


@pytest.mark.parametrize("rule", sorted(BY_ID.keys() - CHANGES_NO_INPUT.keys()))
def test_advice_works(rule):
    own, used, failures = ADVICE.get(rule, {}), set(), []
    quotes = own | {quote: edit for quote, edit in PLAIN.items() if quote not in own}
    for scene in (scene for scene in SCENES if scene.rule == rule):
        before = scene.judge(scene.bad)
        findings = [found for found in before if found.rule == rule]
        assert findings, f"it does not fire on {scene.bad}"
        for found in findings:
            for alternative in alternatives(found.fault.fix):
                try:
                    quote, words, edits = readings(alternative, quotes)
                    used.add(quote)
                    for edit in edits:
                        follow(scene, before, found, words, edit)
                except AssertionError as error:
                    failures.append(f"{found}\n  of {alternative!r}: {error}")
    assert not failures, "\n\n".join(failures)
    assert used, "no input fires it"
    assert own.keys() <= used


def test_all_advice_is_for_a_rule():
    assert {*ADVICE, *CHANGES_NO_INPUT, *(scene.rule for scene in SCENES)} <= BY_ID.keys()
