"""Which rows are held out. Nothing here fits a model."""
