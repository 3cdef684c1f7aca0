"""Looking inside pipelines, searches and other estimators that hold estimators."""
