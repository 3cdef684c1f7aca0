"""Predictive distributions: their scores, their fits and their changes of scale."""
