"""One small protocol, an adapter for each kind of model, and the built-in estimators."""
