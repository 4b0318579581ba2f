from tests.rules.cases import gangs, karmada, namespaces, pools, training, volcano, yunikorn

CASES = [
    case
    for topic in (pools, gangs, namespaces, training, volcano, yunikorn, karmada)
    for case in topic.CASES
]
