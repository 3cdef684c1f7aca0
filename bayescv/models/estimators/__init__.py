"""scikit-learn estimators: their adapter, exact shortcuts, and the built-in ones."""
