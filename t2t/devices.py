"""Where and how a job computes. These settings may differ each time a run is resumed."""

import contextlib
import dataclasses
from collections.abc import Iterator

import jax
from jax.sharding import Mesh

from t2t import hosts, sharding
from t2t.errors import UserError, require, require_one_of
from t2t.files import cache_folder
from t2t.models.config import ModelConfig
from t2t.models.fused import KERNELS, REFERENCE
from t2t.models.stack import Execution
from t2t.models.weights import parameter_count

TRAINING_ADVICE = (
    "Raise Training.accumulation or set Devices.remat=True, which a resumed run also allows. Or "
    "lower Training.batch_tokens or Training.max_length, set ModelConfig.dtype='bfloat16', split "
    "the weights with --mesh fsdp, or cut the vocabulary with `t2t trim`."
)
DECODING_ADVICE = (
    "Lower --batch-size, --beams or --max-input-length, use --dtype bfloat16, or split the "
    "weights with --mesh tensor."
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Devices:
    mesh: str = sharding.AUTOMATIC  # Or sizes, such as "fsdp=4,tensor=2".
    # None recomputes layers only if their activations would not fit. "cheap" keeps projections.
    remat: bool | str | None = None
    attention: str = REFERENCE  # Or a GPU kernel; or "auto", the fastest that gives right results.
    scan_layers: bool | None = None  # None loops over layers on accelerators, if there are many.
    coordinator: str | None = None  # For several hosts: the first one's HOST:PORT, or "auto".
    hosts: int | None = None
    host: int | None = None  # This one's number, from 0.

    def __post_init__(self) -> None:
        require_one_of("kind of attention", self.attention, (*KERNELS, sharding.AUTOMATIC))
        require(self.remat in (None, True, False, "cheap"), "remat is True, False or 'cheap'.")
        stated = self.coordinator not in (None, sharding.AUTOMATIC)
        require(
            (self.hosts is not None) == (self.host is not None) == stated
            and (not stated or self.host in range(self.hosts or 0)),
            "Several hosts need --coordinator HOST:PORT, --hosts N, and --host from 0 to N - 1. "
            "Under Slurm or on a TPU pod, --coordinator auto is enough.",
        )

    def join(self) -> None:
        """Must come before anything is computed."""
        if self.coordinator:
            hosts.join(self.coordinator, self.hosts, self.host)

    def alone(self) -> "Devices":
        """Without what names this launch."""
        return dataclasses.replace(self, coordinator=None, hosts=None, host=None)

    def make_mesh(self, config: ModelConfig, *, training: bool) -> Mesh:
        _keep_compiled_code()
        if self.mesh != sharding.AUTOMATIC or jax.device_count() == 1:
            return sharding.make_mesh(self.mesh.replace(sharding.AUTOMATIC, sharding.DATA))
        return sharding.make_mesh(
            sharding.choose_mesh(4 * parameter_count(config), training=training)
        )

    def for_training(self, config: ModelConfig, rows: int, lengths: tuple[int, int]) -> Execution:
        """`rows` are those computed at once, over all devices."""
        mesh = self.make_mesh(config, training=True)
        is_deep = sum(config.stacks.values()) > 24
        is_tight = (
            _activation_bytes(config, rows, lengths) / mesh.size > sharding.device_memory() / 3
        )
        return Execution(
            mesh,
            remat=is_tight if self.remat is None else self.remat,
            scan_layers=is_deep and not sharding.on_cpu()
            if self.scan_layers is None
            else self.scan_layers,
            attention=self.attention,
        )


def _keep_compiled_code() -> None:
    """On disk, unless the user has told JAX where."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def _activation_bytes(config: ModelConfig, rows: int, lengths: tuple[int, int]) -> int:
    """Roughly, what the gradient keeps if nothing is recomputed."""
    inputs, targets = lengths
    widths = 6 * config.d_model + 4 * config.d_ff + 4 * config.heads * config.d_kv
    if "encoder" not in config.stacks:
        inputs, targets = 0, inputs + targets
    encoder = inputs * (widths + 2 * config.heads * inputs)
    decoder = targets * (widths + 2 * config.heads * (inputs + targets))
    size = 2 if config.dtype == "bfloat16" else 4
    return (
        size * rows * (config.encoder_layers * encoder + config.stacks.get("decoder", 0) * decoder)
    )


@contextlib.contextmanager
def explaining_failures(advice: str) -> Iterator[None]:
    """Turns a lack of memory, and the loss of another host, into messages."""
    try:
        yield
    except (MemoryError, jax.errors.JaxRuntimeError, ValueError) as error:
        text = str(error).strip().partition("\n")[0]
        if (
            isinstance(error, MemoryError)
            or "RESOURCE_EXHAUSTED" in text
            or "Out of memory" in text
        ):
            raise UserError(f"Out of memory ({text:.200}). {advice}") from None
        if jax.process_count() > 1 and ("Gloo" in text or isinstance(error, RuntimeError)):
            raise UserError(
                f"The hosts lost touch ({text:.200}). Start the same command on all of them again."
            ) from None
        raise
