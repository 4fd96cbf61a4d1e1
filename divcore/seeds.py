"""Seeds derived from names, so that no result depends on its position in a list."""

import hashlib


def derive_seed(*parts: object) -> int:
    """A 63-bit seed that depends on the text of each part and nothing else."""
    digest = hashlib.sha256("\x1f".join(map(str, parts)).encode()).digest()
    return int.from_bytes(digest[:8], "big") >> 1
