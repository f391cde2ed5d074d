"""The functions that build a model, from arithmetic to derivatives and time loops."""
