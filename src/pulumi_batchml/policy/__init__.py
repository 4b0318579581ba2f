"""The rules as a Pulumi policy pack. It needs the `policy` extra."""
