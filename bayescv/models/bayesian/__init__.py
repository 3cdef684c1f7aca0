"""What all models with posterior draws share, whichever sampler made the draws."""
