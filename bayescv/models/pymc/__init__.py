"""PyMC and Bambi models. Only this package imports PyMC, and only when a model needs it."""
