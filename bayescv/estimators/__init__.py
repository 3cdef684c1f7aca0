"""The scikit-learn estimators that users import from this package."""
