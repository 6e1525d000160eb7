"""The engine: it runs interventions on sequences, a chunk at a time.

Memory is bounded by the chunk, and no result depends on its size. A source always runs intact.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from cachetools import LRUCache
lazy import torch

from ialg.errors import InputError
from ialg.model.sites import BLOCK_SITES, Hooks, by_position, in_turn, locate
from ialg.probes.engine.edges import EMBEDDING, Cut, sender_sites
from ialg.probes.engine.edits import Edit, hooks_for
from ialg.probes.engine.interventions import Compound, Intervention, Source
from ialg.probes.engine.model import Model
from ialg.probes.engine.positions import before_the_start, marked, moved, spelled_out
from ialg.probes.engine.threads import free_threads, side_by_side
from ialg.probes.engine.trace import Tail, Trace
from ialg.task import Bools, Ints, Progress, silent
from ialg.tensor import Tensor

# The intact passes over small sets are kept, so that toggling a head reruns only what follows it.
_SMALL_SET = 8192  # tokens
_Key = tuple[str, tuple[int, ...], bytes]
_TRACES: LRUCache[_Key, tuple[Trace, int]] = LRUCache(128 * 2**20, lambda entry: entry[1])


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
    spans: Mapping[str, Bools]
    what: str
    progress: Progress
    absent_roles: bool = False
    chunk_scale: int = 1
    _done: float = field(default=0.0, init=False)
    _chunk: tuple[float, float] = field(default=(0.0, 0.0), init=False)  # its start and its share
    previous: list[tuple[slice, Trace]] = field(default_factory=list, init=False)  # the last chunk
    _means: dict[tuple[str, bool], Tensor] = field(default_factory=dict, init=False)
    _marks: dict[str, Bools] = field(default_factory=dict, init=False)
    _open: dict[_Key, Trace] = field(default_factory=dict, init=False)

    def tick(self, of_chunk: float = 0.0) -> None:
        """Report progress, which gives the watcher a chance to cancel."""
        start, share = self._chunk
        self._done = max(self._done, start + share * of_chunk)
        self.progress(self._done, self.what)

    def slices(self, rows: range) -> list[slice]:
        size = max(1, self.chunk_scale * self.model.chunk_tokens // self.tokens.shape[1])
        parts = _evenly(rows, -(-len(rows) // size)) if rows else []
        return [slice(part.start, part.stop) for part in parts]

    def chunks(self, rows: range) -> Iterator[Chunk]:
        for part in self.slices(rows):
            start, share = part.start - rows.start, part.stop - part.start
            self._chunk = start / len(rows), share / len(rows)
            self.tick()
            yield Chunk(self, part)
            self.keep_traces()

    @property
    def keeps_traces(self) -> bool:
        return bool(self.model.key) and max(self.tokens.size, self.pool.size) <= _SMALL_SET

    def trace(self, tokens: Ints) -> Trace:
        ids = torch.as_tensor(tokens.astype(np.int64), device=self.model.device)
        if not self.keeps_traces:
            return self.model.trace(ids)
        key = (
            f"{self.model.key} on {self.model.device}",
            tokens.shape,
            tokens.astype(np.int32).tobytes(),
        )
        if key not in self._open:
            self._open[key] = _TRACES.pop(key)[0] if key in _TRACES else self.model.trace(ids)
        return self._open[key]

    def keep_traces(self) -> None:
        while self._open:
            key, trace = self._open.popitem()
            if (size := trace.shrink() + 2**16) <= _TRACES.maxsize:
                _TRACES[key] = trace, size

    def marks(self, name: str) -> Bools:
        """[sequence, position]: where the whole set has a role or a span."""
        if name not in self._marks:
            self._marks[name] = marked(name, self.tokens, self.spans, self.model.task)
            if not (self.absent_roles or self._marks[name].any()):
                raise InputError(f"None of these sequences has {name}, so nothing would change.")
        return self._marks[name]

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
                    totals[site] = x.sum(0, keepdim=True).cpu().double() + totals.get(site, 0)
            for site, total in totals.items():  # summed on the CPU, since MPS has no float64
                self._means[site, last] = (total / len(self.pool)).float().to(self.model.device)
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

    def logits(
        self, variants: Sequence[Sequence[Intervention]], *, last: bool = True
    ) -> Iterator[Tensor]:
        """The logits under each set of interventions in turn. The empty set is the intact model."""
        every = torch.no_grad()(self._trace.logits)(self.bind(variants, last), last)
        for done, logits in enumerate(every):
            self._job.tick(done / len(variants))
            yield logits[:, 0] if last else logits

    def read(
        self, sites: Collection[str], under: Sequence[Intervention] = (), *, last: bool = True
    ) -> dict[str, Tensor]:
        """Activations, in TransformerLens's shapes. The site `logits` is the model's output."""
        return self._read(self._trace, sites, last, self.bind([under], last)[0])

    def read_paired(self, sites: Collection[str], *, last: bool = True) -> dict[str, Tensor]:
        """The paired source's activations."""
        return self._read(self._paired, sites, last, [])

    def windows(
        self, sites: Collection[str], under: Sequence[Intervention] = ()
    ) -> Iterator[tuple[slice, dict[str, Tensor]]]:
        """Activations for some positions at a time, so that long patterns need not fit at once.

        A pattern then holds the window's queries, and the keys up to its end.
        """
        for window in torch.no_grad()(self._trace.windows)(sites, self.bind([under], False)[0]):
            self._job.tick()
            yield window

    def tail(self, site: str, start: int = -1) -> Tail:
        """The intact model from a site and a position on, to run with hooks and gradients."""
        with torch.no_grad():
            return self._trace.tail(self._job.model.shape.site(site), start % self._trace.length)

    def run(self, hooks: Hooks, under: Sequence[Intervention] = (), paired: bool = False) -> Tensor:
        """The last logits of one whole pass, with gradients if they are on. Or the source's.

        `hooks` follow the interventions. In the last layer, they may see only the last position.
        """
        trace, edits = self._paired if paired else self._trace, self.bind([under], True)[0]
        with torch.no_grad():
            if all(
                edit.intervention.pointwise and locate(edit.site)[0] is not None for edit in edits
            ):
                tail = trace.tail(EMBEDDING, 0)
            else:
                tail = Trace.tail(trace, EMBEDDING, 0)
        return tail(in_turn(hooks_for(edits, trace.length), hooks))

    def _read(
        self, trace: Trace, sites: Collection[str], last: bool, edits: Sequence[Edit]
    ) -> dict[str, Tensor]:
        real = {site: self._job.model.shape.site(site) for site in sites}
        with torch.no_grad():
            seen = trace.read(set(real.values()), last, edits)
        return {s: by_position(s, seen[r])[:, 0] if last else seen[r] for s, r in real.items()}

    @cached_property
    def _paired(self) -> Trace:
        if self._job.paired is None:
            raise InputError("A patch needs a source for each sequence: give pairs, or a `source`.")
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

    def bind(self, variants: Sequence[Sequence[Intervention]], last: bool) -> list[list[Edit]]:
        """Each intervention as an edit of these rows. With `last`, only the answer is read."""
        every = dict.fromkeys(intervention for each in variants for intervention in each)
        placed = {i: edit for i in every if (edit := self._place(i, last))}
        wanted: dict[tuple[Source, bool], set[str]] = {}
        for i, edit in placed.items():
            if i.source != "none":
                graph = self._job.model.shape.graph
                sites = sender_sites(graph) if isinstance(i, Compound) else [edit.site]
                wanted.setdefault((i.source, _reads_last(edit)), set()).update(sites)
        with torch.no_grad():
            seen = {key: self._sources(key[0], wanted[key], key[1]) for key in sorted(wanted)}
        edits = {
            i: self._sourced(edit, seen.get((i.source, _reads_last(edit)), {}))
            for i, edit in placed.items()
        }
        return [[edits[i] for i in each if i in edits] for each in variants]

    def _place(self, intervention: Intervention, last: bool) -> Edit | None:
        """Check an intervention, and cut it down to the positions that can reach what is read."""
        model, length, where = self._job.model, self._trace.length, intervention.positions
        model.shape.check(intervention)
        site, mask = model.shape.site(intervention.site), None
        if self._job.absent_roles and before_the_start(where, length):
            return None
        if isinstance(where, str):
            marks = self._job.marks(where)[self.rows]
            if not len(columns := np.flatnonzero(marks.any(0))):
                return None
            where = slice(int(columns[0]), int(columns[-1]) + 1)
            mask = torch.tensor(marks, device=model.device)
        positions = spelled_out(where, length, intervention.name)
        layer, name = locate(site)
        stays_put = name in BLOCK_SITES and BLOCK_SITES[name].stage != "keys"
        if last and layer == model.shape.layers - 1 and stays_put and intervention.pointwise:
            if positions[-1] < length - 1:
                return None
            positions = range(length - 1, length)
        return Edit(intervention, site, length, positions, mask)

    def _sourced(self, edit: Edit, seen: Mapping[str, Tensor]) -> Edit:
        model, intervention = self._job.model, edit.intervention
        if isinstance(intervention, Compound):
            where, graph = edit.mask, model.shape.graph
            if where is None and len(edit.positions) < edit.length:
                where = torch.zeros(1, edit.length, dtype=torch.bool, device=model.device)
                where[:, list(edit.positions)] = True
            if isinstance(intervention.positions, str):
                seen = {site: self._aligned(intervention, x) for site, x in seen.items()}
            cut = Cut(graph, model.attention_output, intervention.cuts(graph), seen or None, where)
            return replace(edit, cut=cut)
        if intervention.source == "none":
            return edit
        source = by_position(edit.site, seen[edit.site])
        return replace(edit, source=self._aligned(intervention, source))

    def _aligned(self, intervention: Intervention, source: Tensor) -> Tensor:
        """With a paired source's role moved to where the base has it."""
        job, role = self._job, intervention.positions
        if job.paired is None or intervention.source != "paired" or not isinstance(role, str):
            return source
        theirs = marked(role, job.paired, job.spans, job.model.task, self.rows)
        index = torch.as_tensor(moved(job.marks(role)[self.rows], theirs), device=source.device)
        return source[torch.arange(len(source), device=source.device)[:, None], index]


def _reads_last(edit: Edit) -> bool:
    """Whether it needs only the source's last position. A role may stand elsewhere in a source."""
    return edit.only_last and edit.mask is None and not isinstance(edit.intervention, Compound)


def chunks(
    model: Model,
    tokens: Ints,
    *,
    paired: Ints | None = None,
    others: Ints | None = None,
    spans: Mapping[str, Bools] | None = None,
    absent_roles: bool = False,
    progress: Progress = silent,
    what: str = "Running the model",
) -> Iterator[Chunk]:
    """`paired` holds each sequence's source, for patches. Ablations take their activations from
    `others`, which are by default the sequences themselves.
    """
    job = _checked(model, tokens, paired, others, spans, what, progress)
    job.absent_roles = absent_roles
    yield from job.chunks(range(len(tokens)))
    progress(1, what)


def map_chunks[T](
    work: Callable[[Chunk], T],
    model: Model,
    tokens: Ints,
    uses: Iterable[Intervention] = (),
    *,
    paired: Ints | None = None,
    others: Ints | None = None,
    spans: Mapping[str, Bools] | None = None,
    progress: Progress = silent,
    what: str = "Running the model",
    absent_roles: bool = False,
    many_variants: bool = False,
) -> list[T]:
    """What `work` makes of each of `chunks`, with several at once where that is safe and faster.

    `uses` are the interventions that it applies. A role that no sequence has is refused, unless
    the caller sees to `absent_roles`, as where these are only some of its sequences.
    """
    job = _checked(model, tokens, paired, others, spans, what, progress)
    job.absent_roles = absent_roles
    # Each variant reruns only a part of its chunk, which in a narrow model is then mostly overhead.
    job.chunk_scale = 2 if many_variants and model.reentrant else 1
    shared = any(i.source == "mean" or not i.pointwise for i in uses)  # a mean, or a caller's state
    apart = model.reentrant and not job.keeps_traces and not shared
    threads = min(free_threads(), len(tokens), tokens.size // model.chunk_tokens) if apart else 1

    def run(rows: range, progress: Progress) -> list[T]:
        return [work(chunk) for chunk in replace(job, progress=progress).chunks(rows)]

    shares = _evenly(range(len(tokens)), max(threads, 1))
    done = side_by_side([partial(run, rows) for rows in shares], progress)
    progress(1, what)
    return [result for results in done for result in results]


def _checked(
    model: Model,
    tokens: Ints,
    paired: Ints | None,
    others: Ints | None,
    spans: Mapping[str, Bools] | None,
    what: str,
    progress: Progress,
) -> _Job:
    pool = tokens if others is None else others
    job = _Job(model, tokens, paired, pool, spans or {}, what, progress)
    if tokens.ndim != 2 or not tokens.shape[1]:
        raise InputError("Tokens must be by sequence and position, with one position or more.")
    if job.pool.shape[1] != tokens.shape[1]:
        raise InputError("Ablations need other sequences of the same length.")
    if paired is not None and len(paired) != len(tokens):
        raise InputError(f"There are {len(tokens):,} sequences and {len(paired):,} sources.")
    for ids in (tokens, job.pool, *([] if paired is None else [paired])):
        if ids.size and not 0 <= ids.min() <= ids.max() < model.shape.vocabulary:
            raise InputError(f"This model's tokens are 0 to {model.shape.vocabulary - 1}.")
    return job
