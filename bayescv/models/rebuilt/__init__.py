"""A model function of the user's, built afresh for each training set."""
