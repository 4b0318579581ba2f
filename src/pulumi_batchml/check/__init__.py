"""From objects to findings: input, analysis, the general rules and reports."""
