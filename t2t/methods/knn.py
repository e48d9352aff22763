"""kNN-LM and kNN-MT (Khandelwal et al. 2020, 2021): stored contexts vote on the next token."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import faiss
import jax
import jax.numpy as jnp
import numpy as np

from t2t import files
from t2t.console import without_native_stdout
from t2t.data.packing import Example
from t2t.decoding import reading
from t2t.decoding.runner import Runner
from t2t.errors import UserError, require

STORE_FORMAT_VERSION = 1
_MANIFEST, _INDEX, _LISTS = "store.json", "index.faiss", "lists.faiss"
_KEYS_PER_LIST = 40  # To find the lists' centres from.
_KEYS_AT_ONCE = 16_384
_WEIGHTS = np.arange(0, 0.96, 0.05).round(2)
_SHARPNESS = 2.0 ** np.arange(-8, 1, 0.5)  # Temperatures, as shares of a usual distance.


class Neighbours(NamedTuple):
    distances: np.ndarray  # [..., neighbours], squared.
    tokens: np.ndarray  # That followed. -1 where too few were found.

    def votes(self, temperature: float) -> np.ndarray:
        """Each neighbour's share of the probability."""
        nearness = np.exp((self.distances[..., :1] - self.distances) / temperature)
        return nearness / nearness.sum(axis=-1, keepdims=True)

    def for_tokens(self, tokens: np.ndarray, temperature: float) -> np.ndarray:
        return (self.votes(temperature) * (self.tokens == tokens[:, None])).sum(axis=-1)


def _mixed(log_probs: Any, votes: Any, weight: float, xp: Any = np) -> Any:
    own = log_probs + math.log1p(-weight)
    return xp.where(votes * weight > 0, xp.logaddexp(own, xp.log(votes * weight + 1e-37)), own)


@dataclasses.dataclass(frozen=True)
class Voting:
    neighbours: int
    probes: int  # How many of the index's lists a search looks in.
    weight: float = 0.0
    temperature: float = 1.0

    def __post_init__(self) -> None:
        require(0 < self.neighbours <= 2048 and self.probes > 0, "Use 1 to 2,048 neighbours.")
        require(0 <= self.weight < 1 and self.temperature > 0, "The weight is from 0 to below 1.")


@dataclasses.dataclass(frozen=True)
class Datastore:
    """A key's id in the index is the token that followed it."""

    index: Any
    voting: Voting

    def near(self, contexts: np.ndarray) -> Neighbours:
        flat = np.ascontiguousarray(contexts, np.float32).reshape(-1, contexts.shape[-1])
        probing = faiss.SearchParametersIVF(nprobe=self.voting.probes)
        distances, tokens = self.index.search(flat, self.voting.neighbours, params=probing)
        found = np.minimum(distances, 1e30), tokens.astype(np.int32)
        return Neighbours(*(own.reshape(*contexts.shape[:-1], -1) for own in found))

    def __call__(self, logits: jax.Array, contexts: jax.Array) -> jax.Array:
        """As a decoder's `Rescore`."""

        def ask(contexts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found = self.near(np.asarray(contexts))
            return found.votes(self.voting.temperature) * (found.tokens >= 0), found.tokens

        shape = (*logits.shape[:-1], self.voting.neighbours)
        kinds = tuple(jax.ShapeDtypeStruct(shape, kind) for kind in (jnp.float32, jnp.int32))
        votes, tokens = jax.pure_callback(ask, kinds, contexts.astype(jnp.float32))
        # Only the neighbours' tokens gain, so the rest of the vocabulary needs no more arithmetic.
        totals = jnp.sum(votes[..., None, :] * (tokens[..., None] == tokens[..., None, :]), axis=-1)
        log_z, weight = jax.nn.logsumexp(logits, axis=-1, keepdims=True), self.voting.weight
        mixed = _mixed(jnp.take_along_axis(logits, tokens, -1) - log_z, totals, weight, jnp)
        raised = mixed + log_z - math.log1p(-weight)
        return jnp.put_along_axis(logits, tokens, raised, axis=-1, inplace=False)

    def _read(
        self, runner: Runner, inputs: Sequence, targets: Sequence
    ) -> Iterator[tuple[int, np.ndarray, Neighbours]]:
        found = runner.read(reading.log_probs_and_contexts, inputs, targets)
        return ((number, own, self.near(contexts)) for number, (own, contexts) in found)

    def score(self, runner: Runner, inputs: Sequence, targets: Sequence) -> list[float]:
        scores = [0.0] * len(inputs)
        for number, own, near in self._read(runner, inputs, targets):
            votes = near.for_tokens(np.asarray(targets[number]), self.voting.temperature)
            scores[number] = float(_mixed(own, votes, self.voting.weight).sum())
        return scores

    def tuned(self, runner: Runner, held_out: Sequence[Example]) -> tuple["Datastore", dict]:
        """With the weight and temperature under which `held_out` is likeliest."""
        inputs, targets = zip(*held_out, strict=True)
        numbers, own, near = zip(*self._read(runner, inputs, targets), strict=True)
        tokens, log_probs = np.concatenate([targets[n] for n in numbers]), np.concatenate(own)
        found = Neighbours(*map(np.concatenate, zip(*near, strict=True)))
        usual = max(float(np.median(found.distances[found.tokens >= 0])), 1e-6)
        losses = {}
        for temperature in (usual * _SHARPNESS).tolist():
            votes = found.for_tokens(tokens, temperature)
            for weight in _WEIGHTS.tolist():
                losses[weight, temperature] = -_mixed(log_probs, votes, weight).mean()
        weight, temperature = best = min(losses, key=losses.__getitem__)
        voting = dataclasses.replace(self.voting, weight=weight, temperature=temperature)
        perplexity = {"model": math.exp(-log_probs.mean()), "knn": math.exp(losses[best])}
        return Datastore(self.index, voting), perplexity

    def save(self, folder: Path, runner: Runner, model: str) -> None:
        faiss.write_index(self.index, str(folder / _INDEX))
        sizes = {name: (folder / name).stat().st_size for name in (_INDEX, _LISTS)}
        about = {"format_version": STORE_FORMAT_VERSION, "model": model, "digest": runner.digest}
        files.write_json(folder / _MANIFEST, about | {"sizes": sizes, **vars(self.voting)})


def _entries(
    runner: Runner, chunks: Iterable[Sequence[Example]]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for chunk in chunks:
        inputs, targets = zip(*chunk, strict=True)
        found = runner.read(reading.contexts, inputs, targets, shown=False)
        yield from ((keys, targets[number]) for number, keys in found)


def _next_keys(entries: Iterator[tuple[np.ndarray, np.ndarray]], count: int) -> list[np.ndarray]:
    taken = []
    while count > 0 and (entry := next(entries, None)):
        taken.append(entry)
        count -= len(entry[0])
    return list(map(np.concatenate, zip(*taken, strict=True)))


def _lists_on_disk(index: Any, path: Path) -> Any:
    lists = faiss.OnDiskInvertedLists(index.nlist, index.code_size, str(path))
    lists.prefetch_nthread = 0  # Else each search would start threads.
    return lists


def build_index(
    runner: Runner, chunks: Iterable[Sequence[Example]], tokens: int, folder: Path
) -> Any:
    """On disk, at a byte for each number. The first examples stand for all, so shuffle them."""
    entries, lists = _entries(runner, chunks), min(int(2 * tokens**0.5), 8192)
    first = _next_keys(entries, _KEYS_PER_LIST * lists)
    lists = max(min(lists, len(first[0]) // _KEYS_PER_LIST), 1)
    index = faiss.index_factory(first[0].shape[1], f"IVF{lists},SQ8")
    index.by_residual, index.cp.min_points_per_centroid = False, 1
    index.train(first[0])
    later = iter(lambda: _next_keys(entries, _KEYS_AT_ONCE), [])
    with without_native_stdout():  # FAISS announces there each time that a file grows.
        growing = _lists_on_disk(index, folder / "growing")
        index.replace_invlists(growing, False)
        for keys, followers in itertools.chain([first], later):
            index.add_with_ids(keys, followers.astype(np.int64))
        tight = _lists_on_disk(index, folder / _LISTS)
        tight.merge_from_1(growing)
    index.replace_invlists(tight, True)
    tight.this.disown()
    (folder / "growing").unlink()
    return index


def open_store(folder: Path, runner: Runner) -> Datastore:
    require(jax.process_count() == 1, "A datastore serves one host.")
    require((folder / _MANIFEST).is_file(), f"{folder} is no datastore. `t2t index` builds one.")
    saved = files.read_json(folder / _MANIFEST, format_version=STORE_FORMAT_VERSION)
    try:
        require(
            saved["digest"] == runner.digest,
            f"{folder} was built with another model ({saved['model']}), or another of its "
            "checkpoints. Build a store for this one with `t2t index`.",
        )
        for name in (_INDEX, _LISTS):
            is_whole = (folder / name).stat().st_size == saved["sizes"][name]
            require(is_whole, f"{folder / name} is damaged. Build the store again.")
        voting = Voting(**{field.name: saved[field.name] for field in dataclasses.fields(Voting)})
        flags = faiss.IO_FLAG_ONDISK_SAME_DIR | faiss.IO_FLAG_READ_ONLY
        with without_native_stdout():
            index = faiss.read_index(str((folder / _INDEX).absolute()), flags)
    except (KeyError, TypeError, RuntimeError, OSError) as error:
        raise UserError(f"{folder} is damaged: {error!r:.200}") from None
    faiss.downcast_InvertedLists(index.invlists).prefetch_nthread = 0
    return Datastore(index, voting)
