"""The T5 family of encoder-decoders, in Flax."""
