"""Tools for PyTensor graphs: freezing them, choosing rows, and running them with NumPy."""
