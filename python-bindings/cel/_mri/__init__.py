"""MRI reconstructions, written in the language itself, and their commands."""
