"""Attention for GPUs that keeps no [batch, heads, length, length] array for the gradient."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from t2t import sharding
from t2t.errors import require
from t2t.models.dropout import Dropout
from t2t.models.positions import bias_matrix

REFERENCE, PALLAS, CUDNN = KERNELS = "xla", "pallas", "cudnn"


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Segments:
    """Stands in for a mask: a query sees the keys of its own segment."""

    queries: jax.Array  # [batch, queries]
    keys: jax.Array
    causal: bool = dataclasses.field(metadata={"static": True})
    kernel: str = dataclasses.field(metadata={"static": True})
    mesh: Mesh | None = dataclasses.field(default=None, metadata={"static": True})

    def mask(self) -> jax.Array:  # [batch, queries, keys]
        together = self.queries[:, :, None] == self.keys[:, None, :]
        return jnp.tril(together) if self.causal else together


def _with_cudnn(
    arrays: tuple[jax.Array, ...], segments: Segments, bias: jax.Array | None
) -> jax.Array:
    """It takes the bias and the mask written out, so it saves less memory than our own kernel."""
    mask = segments.mask()
    mask |= ~mask.any(axis=2, keepdims=True)  # A query that saw nothing would give NaN.
    whole = None if bias is None else bias_matrix(bias)[None].astype(arrays[0].dtype)
    queries, keys, values = (own.swapaxes(1, 2) for own in arrays)
    mixed = jax.nn.dot_product_attention(
        queries,
        keys,
        values,
        whole,
        mask[:, None],
        scale=1.0,
        implementation="xla" if sharding.on_cpu() else "cudnn",
    )
    return mixed.swapaxes(1, 2)


def fused_attend(
    queries: jax.Array,  # [batch, heads, queries, d_kv]
    keys: jax.Array,
    values: jax.Array,
    segments: Segments,
    bias: jax.Array | None,  # [heads, 2 * length], for each offset from 1 - length.
    dropout: Dropout | None,
) -> jax.Array:
    if segments.kernel == CUDNN:
        require(
            not dropout, "cuDNN's attention has no dropout here. Use Devices.attention='pallas'."
        )
        return _with_cudnn((queries, keys, values), segments, bias)
    from t2t.models.fused.tiling import attend_in_tiles  # Pallas is slow to import.

    # Where each head's weights would start in a whole array, by which dropout numbers them.
    batch, heads, length, _ = queries.shape
    starts = np.arange(batch * heads).reshape(batch, heads) * length * keys.shape[2] % 2**32
    seed = jnp.asarray(dropout.within().seed if dropout else 0, jnp.uint32)
    work: Any = functools.partial(
        attend_in_tiles, segments.causal, dropout.rate if dropout else 0.0
    )
    if (mesh := segments.mesh) and mesh.size > 1:

        def if_even(size: int, axes: tuple[str, ...]) -> tuple[str, ...] | None:
            return None if size % math.prod(mesh.shape[axis] for axis in axes) else axes

        rows, columns = if_even(batch, sharding.ROWS), if_even(heads, (sharding.TENSOR,))
        both, by_row = PartitionSpec(rows, columns), PartitionSpec(rows)
        parts = *[both] * 4, by_row, by_row, PartitionSpec(columns), PartitionSpec()
        work = jax.shard_map(work, mesh=mesh, in_specs=parts, out_specs=both, check_vma=False)
    arrays = queries, keys, values, starts.astype(np.uint32), segments.queries, segments.keys
    return work(*arrays, bias, seed)
