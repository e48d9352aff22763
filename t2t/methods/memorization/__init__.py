"""Training-data extraction (Carlini et al. 2021): sample, rank, and look the samples up."""
