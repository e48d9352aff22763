"""From tasks to batches: files, token cache, objectives, mixing and packing."""
