"""One frozen dataclass for each job, with a `run` method. gin or plain Python fills them in."""
