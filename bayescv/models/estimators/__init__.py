"""The adapter for scikit-learn estimators, with its exact shortcuts."""
