"""File formats, and writes that either complete or leave the old files alone."""
