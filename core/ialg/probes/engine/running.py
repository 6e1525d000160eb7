"""The engine: it runs interventions on sequences, a chunk at a time.

Memory is bounded by the chunk, and no result depends on its size. A source always runs intact.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, wraps
from itertools import pairwise
from typing import Any, TypeVar, cast

import numpy as np
from cachetools import LRUCache

from ialg.errors import InputError
from ialg.lazy import Tensor, torch
from ialg.probes.engine.interventions import LAST, Edit, Intervention, Source, locate
from ialg.probes.engine.model import Model
from ialg.probes.engine.threads import free_threads, side_by_side
from ialg.probes.engine.trace import Tail, Trace
from ialg.task import Ints, Progress, silent

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
_AFTER_ATTENTION = {
    *("attn.hook_z", "attn.hook_result", "hook_attn_out", "hook_resid_mid"),
    *("mlp.hook_pre", "mlp.hook_post", "hook_mlp_out", "hook_resid_post"),
}
# The intact passes over small sets are kept, so that toggling a head reruns only what follows it.
_SMALL_SET = 8192  # tokens
_Key = tuple[str, tuple[int, ...], bytes]
_TRACES: LRUCache[_Key, tuple[Trace, int]] = LRUCache(128 * 2**20, lambda entry: entry[1])


def _without_gradients(function: F) -> F:
    @wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return torch.no_grad()(function)(*args, **kwargs)

    return cast(F, wrapped)


def other_rows(tokens: Ints, pool: Ints) -> Ints:
    """For each sequence, a row of `pool` that differs from it: its own, or the nearest before."""
    rows = np.arange(len(tokens)) % len(pool)
    same = (tokens == pool[rows]).all(1)
    changes = np.flatnonzero((pool != np.roll(pool, 1, axis=0)).any(1))
    if not same.any():
        return rows
    if not len(changes):
        raise InputError(
            "Resampling needs a second, different sequence of the same length. "
            "Give more sequences, or pass some as `others`."
        )
    before = (changes[np.searchsorted(changes, rows, side="right") - 1] - 1) % len(pool)
    return np.where(same, before, rows)


def _evenly(rows: range, parts: int) -> list[range]:
    ends = (len(rows) * i // parts for i in range(parts + 1))
    return [rows[start:stop] for start, stop in pairwise(ends)]


@dataclass(eq=False)
class _Job:
    model: Model
    tokens: Ints
    paired: Ints | None
    pool: Ints  # what resampling and means draw on
    what: str
    progress: Progress
    done: float = 0.0
    previous: list[tuple[slice, Trace]] = field(default_factory=list, init=False)  # the last chunk
    _means: dict[tuple[str, bool], Tensor] = field(default_factory=dict, init=False)
    _open: dict[_Key, Trace] = field(default_factory=dict, init=False)

    def tick(self) -> None:
        """Report progress, which gives the watcher a chance to cancel."""
        self.progress(self.done, self.what)

    def slices(self, rows: range) -> list[slice]:
        size = max(1, self.model.chunk_tokens // self.tokens.shape[1])
        parts = _evenly(rows, -(-len(rows) // size)) if rows else []
        return [slice(part.start, part.stop) for part in parts]

    def chunks(self, rows: range) -> Iterator["Chunk"]:
        for part in self.slices(rows):
            self.done = (part.start - rows.start) / len(rows)
            self.tick()
            yield Chunk(self, part)
            self.keep_traces()

    @property
    def keeps_traces(self) -> bool:
        return bool(self.model.key) and max(self.tokens.size, self.pool.size) <= _SMALL_SET

    def trace(self, tokens: Ints) -> Trace:
        ids = torch.tensor(tokens, dtype=torch.long, device=self.model.device)
        if not self.keeps_traces:
            return self.model.trace(ids)
        key = self.model.key, tokens.shape, tokens.astype(np.int32).tobytes()
        if key not in self._open:
            self._open[key] = _TRACES.pop(key)[0] if key in _TRACES else self.model.trace(ids)
        return self._open[key]

    def keep_traces(self) -> None:
        while self._open:
            key, trace = self._open.popitem()
            if (size := trace.shrink() + 2**16) <= _TRACES.maxsize:
                _TRACES[key] = trace, size

    @cached_property
    def donors(self) -> Ints:
        return other_rows(self.tokens, self.pool)

    def means(self, sites: Collection[str], last: bool) -> dict[str, Tensor]:
        if missing := [site for site in sites if (site, last) not in self._means]:
            other_rows(self.tokens, self.pool)  # the mean of one sequence would ablate nothing
            totals: dict[str, Tensor] = {}
            for rows in self.slices(range(len(self.pool))):
                self.tick()
                for site, x in self.trace(self.pool[rows]).read(missing, last).items():
                    totals[site] = x.sum(0, keepdim=True).double() + totals.get(site, 0)
            self._means |= {(s, last): (x / len(self.pool)).float() for s, x in totals.items()}
        return {site: self._means[site, last] for site in sites}


class Chunk:
    """Some rows of a set. With `last`, what it gives has no position axis."""

    def __init__(self, job: _Job, rows: slice) -> None:
        self.rows = rows
        self._job = job
        self._trace = job.trace(job.tokens[rows])
        self._at_hand = [(rows, self._trace), *job.previous]
        job.previous = self._at_hand[:1]

    @property
    def tokens(self) -> Tensor:
        return self._trace.tokens

    @_without_gradients
    def logits(
        self, variants: Sequence[Sequence[Intervention]], *, last: bool = True
    ) -> Iterator[Tensor]:
        """The logits under each set of interventions in turn. The empty set is the intact model."""
        for logits in self._trace.logits(self._bind(variants, last), last):
            self._job.tick()
            yield logits[:, 0] if last else logits

    @_without_gradients
    def read(
        self, sites: Collection[str], under: Sequence[Intervention] = (), *, last: bool = True
    ) -> dict[str, Tensor]:
        """Activations, in TransformerLens's shapes. The site `logits` is the model's output."""
        seen = self._trace.read(sites, last, self._bind([under], last)[0])
        return {site: _without_position(site, seen[site]) if last else seen[site] for site in sites}

    @_without_gradients
    def read_paired(self, sites: Collection[str]) -> dict[str, Tensor]:
        """The paired source's activations at its last position."""
        return {s: _without_position(s, x) for s, x in self._paired.read(sites, True).items()}

    @_without_gradients
    def tail(self, layer: int) -> Tail:
        return self._trace.tail(layer)

    @cached_property
    def _paired(self) -> Trace:
        if self._job.paired is None:
            raise InputError("A patch needs a source for each sequence: pass them as `paired`.")
        return self._job.trace(self._job.paired[self.rows])

    @cached_property
    def _donors(self) -> tuple[list[tuple[Trace, Tensor]], Tensor]:
        """The traces that hold the donors, with their rows in each, and the order to put them in.

        Most are in this chunk or the one before, whose intact passes are there already.
        """
        job, donors = self._job, self._job.donors[self.rows]
        left, held, places = np.ones(len(donors), bool), [], []
        for rows, trace in self._at_hand if job.pool is job.tokens else ():
            if (here := (donors >= rows.start) & (donors < rows.stop)).any():
                held.append((trace, donors[here] - rows.start))
                places.append(np.flatnonzero(here))
                left &= ~here
        if left.any():
            elsewhere, inverse = np.unique(donors[left], return_inverse=True)
            held.append((job.trace(job.pool[elsewhere]), inverse))
            places.append(np.flatnonzero(left))
        index = partial(torch.as_tensor, device=job.model.device)
        return [(trace, index(at)) for trace, at in held], index(np.concatenate(places).argsort())

    def _sources(self, source: Source, sites: set[str], last: bool) -> dict[str, Tensor]:
        if source == "mean":
            return self._job.means(sites, last)
        if source == "paired":
            if not last and self._paired.tokens.shape != self.tokens.shape:
                raise InputError("Only the last position can be patched from another length.")
            return self._paired.read(sites, last)
        held, order = self._donors
        seen = [(trace.read(sites, last), rows) for trace, rows in held]
        return {
            site: torch.cat([x[site].index_select(0, rows) for x, rows in seen]).index_select(
                0, order
            )
            for site in sites
        }

    def _bind(self, variants: Sequence[Sequence[Intervention]], last: bool) -> list[list[Edit]]:
        settled = [[s for i in each if (s := self._settle(i, last))] for each in variants]
        wanted: dict[tuple[Source, bool], set[str]] = {}
        for i in (i for each in settled for i in each if i.source != "none"):
            wanted.setdefault((i.source, i.positions == LAST), set()).add(i.site)
        seen = {
            (source, narrow, site): activation
            for (source, narrow), sites in sorted(wanted.items())
            for site, activation in self._sources(source, sites, narrow).items()
        }
        return [
            [Edit(i, seen.get((i.source, i.positions == LAST, i.site))) for i in each]
            for each in settled
        ]

    def _settle(self, intervention: Intervention, last: bool) -> Intervention | None:
        """Check an intervention, and cut it down to the positions that can reach what is read."""
        shape, length = self._job.model.shape, self.tokens.shape[1]
        shape.check(intervention)
        (layer, name), positions = locate(intervention.site), intervention.positions
        if name in ("attn.hook_pattern", "attn.hook_attn_scores"):
            raise InputError(f"{intervention.site} can be read but not changed. Patch q or k.")
        if positions is not None and not all(-length <= p < length for p in positions):
            raise InputError(f"A position of {intervention.name} is past the {length} tokens.")
        if not last or layer != shape.layers - 1 or name not in _AFTER_ATTENTION:
            return intervention
        return intervention.at_last(length)


def _without_position(site: str, activation: Tensor) -> Tensor:
    return activation.squeeze(2 if site.endswith(("hook_pattern", "hook_attn_scores")) else 1)


def chunks(
    model: Model,
    tokens: Ints,
    *,
    paired: Ints | None = None,
    others: Ints | None = None,
    progress: Progress = silent,
    what: str = "Running the model",
) -> Iterator[Chunk]:
    """`paired` holds each sequence's source, for patches. Ablations take their activations from
    `others`, which are by default the sequences themselves.
    """
    job = _checked(model, tokens, paired, others, what, progress)
    yield from job.chunks(range(len(tokens)))
    progress(1, what)


def map_chunks(
    work: Callable[[Chunk], T],
    model: Model,
    tokens: Ints,
    uses: Iterable[Intervention] = (),
    *,
    paired: Ints | None = None,
    others: Ints | None = None,
    progress: Progress = silent,
    what: str = "Running the model",
) -> list[T]:
    """What `work` makes of each of `chunks`, with several at once where that is safe and faster.

    `uses` are the interventions that it applies.
    """
    job = _checked(model, tokens, paired, others, what, progress)
    apart = model.reentrant and not job.keeps_traces and all(i.independent for i in uses)
    lanes = min(free_threads(), len(tokens), tokens.size // model.chunk_tokens) if apart else 1

    def lane(rows: range, progress: Progress) -> list[T]:
        return [work(chunk) for chunk in replace(job, progress=progress).chunks(rows)]

    shares = _evenly(range(len(tokens)), max(lanes, 1))
    done = side_by_side([partial(lane, rows) for rows in shares], progress)
    progress(1, what)
    return [result for results in done for result in results]


def _checked(
    model: Model,
    tokens: Ints,
    paired: Ints | None,
    others: Ints | None,
    what: str,
    progress: Progress,
) -> _Job:
    job = _Job(model, tokens, paired, tokens if others is None else others, what, progress)
    if job.pool.shape[1] != tokens.shape[1]:
        raise InputError("Ablations need other sequences of the same length.")
    if paired is not None and len(paired) != len(tokens):
        raise InputError(f"There are {len(tokens):,} sequences and {len(paired):,} sources.")
    for ids in (tokens, job.pool, *([] if paired is None else [paired])):
        if ids.size and not 0 <= ids.min() <= ids.max() < model.shape.vocabulary:
            raise InputError(f"This model's tokens are 0 to {model.shape.vocabulary - 1}.")
    return job
