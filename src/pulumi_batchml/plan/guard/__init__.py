"""Admission: the changes and refusals that no controller setting gives."""
