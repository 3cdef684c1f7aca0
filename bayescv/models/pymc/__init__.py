"""PyMC models. PyMC is imported only when a model needs it."""

# nutpie imports ArviZ, which inspects the whole call stack. Doing so from here is 0.4 s quicker.
import arviz  # noqa: F401
