"""Families of candidates, and the model that chooses among them."""
