"""Keeping finished fits in a folder, and knowing when they still stand."""
