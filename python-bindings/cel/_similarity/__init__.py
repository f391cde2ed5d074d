"""Chemical similarity, composed from jitted components."""

NAMES = ("tanimoto", "dice", "cosine", "tversky")
