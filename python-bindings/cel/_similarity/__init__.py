"""Chemical similarity, composed from jitted components."""
