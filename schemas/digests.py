"""Digests of text, and the ids that are made from them."""

import hashlib
import json


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def derived_id(*parts: object) -> str:
    """Makes an id that is the same for the same parts, so that work which is done again repeats its ids."""
    return sha256(json.dumps(parts))[:32]
