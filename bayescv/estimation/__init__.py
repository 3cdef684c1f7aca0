"""From plans and models to pointwise values: routes, repairs and their diagnosis."""
