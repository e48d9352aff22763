"""Search over the outputs of a model that is seen through one step callback."""
