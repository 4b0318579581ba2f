"""The forms that Kubernetes demands of names."""

import re
from enum import Enum


class Form(Enum):
    """A pattern, and the same in words."""

    SERVICE = "[a-z]([-a-z0-9]*[a-z0-9])?", "lower-case letters, digits and dashes, a letter first"
    HOST = "[a-z0-9]([-a-z0-9]*[a-z0-9])?", "lower-case letters, digits and dashes"
    OBJECT = "[a-z0-9]([-a-z0-9.]*[a-z0-9])?", "lower-case letters, digits, dashes and dots"

    def __init__(self, pattern: str, words: str) -> None:
        self.takes, self.words = re.compile(pattern).fullmatch, words
