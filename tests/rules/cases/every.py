from tests.rules.cases import gangs, karmada, pools, volcano, yunikorn

CASES = [case for topic in (pools, gangs, volcano, yunikorn, karmada) for case in topic.CASES]
