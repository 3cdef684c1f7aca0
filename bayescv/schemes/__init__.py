"""Schemes ask models for fits and give back pointwise values."""
