"""Our tasks as seqio sees them, and seqio's as we do. Only this package imports TensorFlow."""

import contextlib

import tensorflow as tf

tf.get_logger().setLevel("ERROR")

# TensorFlow only prepares text here, and would otherwise take the accelerator's memory from JAX.
with contextlib.suppress(RuntimeError):  # Too late: the user's program has begun to use it.
    tf.config.set_visible_devices([], "GPU")
