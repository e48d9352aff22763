"""Models to and from the layout of Hugging Face transformers."""
