import json


def json_in(output):
    """Pulumi may print a line before or after its JSON."""
    return json.JSONDecoder().raw_decode(output[output.index("{") :])[0]
