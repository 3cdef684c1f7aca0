"""Draws that the user brings as an ArviZ DataTree."""
