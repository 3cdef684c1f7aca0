"""`compare`: read the options, check everything, run, and assemble the record."""
