"""Every request has a seed, and each of its parts has one that follows from it."""

import hashlib
import secrets


def random_seed() -> int:
    return secrets.randbits(31)  # survives any client's JSON numbers


def derive_seed(seed: int, *place: int) -> int:
    """The very first place keeps the seed, so that short text sounds the same by every way in."""
    if not any(place):
        return seed
    return int.from_bytes(hashlib.blake2b(repr((seed, place)).encode(), digest_size=6).digest(), "little")
