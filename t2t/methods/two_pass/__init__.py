"""Two-pass generation (Ford et al. 2018): first a template, and then the words that it left out."""
