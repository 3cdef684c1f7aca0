"""Seeds, workers, progress and the cache. Nothing here knows a model or a scheme."""
