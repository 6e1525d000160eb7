"""`sequence`: one prediction, taken apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg.algebra import solvers, text
from ialg.algebra.embeddings import OutOfReach
from ialg.algebra.ideal import Prior, posteriors
from ialg.algebra.roles import ROLES, roles
from ialg.algebra.tokens import SYMBOLS, TOKENS_PER_FACT, to_facts, to_tokens
from ialg.algebra.topics.scope import own_structures
from ialg.errors import InputError
from ialg.options import Length, Seed, Topic
from ialg.probes.active import active
from ialg.probes.engine.attribution import attribute, lens, residual_sites
from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.running import chunks, other_rows
from ialg.probes.engine.stand_ins import SPARE, needs_stand_ins
from ialg.probes.loaded import LoadedModel
from ialg.probes.request import Intervened
from ialg.probes.sets import draw_set
from ialg.reproduce import flag, options
from ialg.results import Result
from ialg.task import Batch, Bools, Floats, Ints, Progress
from ialg.views import Cell, Grid, Table, View


class OneSequence(Intervened, frozen=True, kw_only=True):
    """Take one prediction apart: solvers, attention, the logit lens and logit attribution."""

    name = "sequence"
    title = "One sequence, taken apart"
    topic = Topic.ALGEBRA
    tasks = ("algebra",)

    text: Annotated[
        str | None, Meta(description="The sequence, such as 'ab=c,ba='. By default, one is drawn.")
    ] = None
    source: Annotated[
        str | None,
        Meta(description="The sequence that ablations and the patch take activations from."),
    ] = None
    dist: Annotated[str, Meta(description="The distribution to draw a sequence from.")] = "copy"
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> Examined:
        return examine(loaded, self, progress)


@dataclass(frozen=True, eq=False)
class Lens:
    names: tuple[str, ...]
    probabilities: Floats  # [stage, token]


@dataclass(frozen=True, eq=False)
class Attributions:
    names: tuple[str, ...]
    logits: Floats  # [part, token], adding up to the model's


@dataclass(frozen=True, kw_only=True, repr=False)
class Examined(Result):
    text: str
    source: str | None  # where resampled activations came from
    symbols: tuple[str, ...]  # each token's text, in the user's letters
    facts: Ints  # [k, 3], with -1 for a missing answer
    roles: tuple[str, ...]  # of each fact before the query
    answer: str | None
    prediction: str
    logits: Floats  # [token]
    probabilities: Floats
    ideal: Floats | None  # [token]: the exact posterior, unless the facts fit no world
    intact_probabilities: Floats | None
    candidates: dict[str, tuple[str, ...]]
    closure: tuple[str, ...]
    eliminated: tuple[str, ...]
    table: list[list[list[str]]]  # [a][b]: the answers that the context gives
    attention: Floats  # [layer, head, position], from the final `=`
    lens: Lens
    pushes: Attributions

    def view(self) -> View:
        shown = np.unique(self.facts[self.facts >= 0]).tolist()
        likeliest = (int(p.argmax()) for p in (self.logits, self.ideal) if p is not None)
        tokens = sorted({*shown, *likeliest})
        names = tuple(self.symbols[token] for token in tokens)

        def grid(title: str, rows: Sequence[str], values: Floats, row: str, value: str) -> Grid:
            cells = tuple(map(tuple, values[:, tokens].tolist()))
            return Grid(title, tuple(rows), names, cells, row, "symbol", value)

        answer = "" if self.answer is None else f" (the answer is {self.answer})"
        return self._view(
            f"The model says {self.prediction}{answer}",
            self._probabilities(tokens),
            Table(
                "The Cayley table, as far as the context shows it",
                ("", *(self.symbols[b] for b in shown)),
                tuple(
                    (self.symbols[a], *("/".join(self.table[a][b]) for b in shown)) for a in shown
                ),
            ),
            self._attention(),
            grid(
                "The logit lens: probabilities after each stage",
                self.lens.names,
                self.lens.probabilities,
                "stage",
                "probability",
            ),
            grid(
                "Each part's logit attribution",
                self.pushes.names,
                self.pushes.logits,
                "part",
                "logits",
            ),
        )

    def _probabilities(self, tokens: list[int]) -> Table:
        offered = {
            "p": self.probabilities,
            "intact": self.intact_probabilities,
            "ideal": self.ideal,
        }
        shown = {name: p for name, p in offered.items() if p is not None}
        rows: list[tuple[Cell, ...]] = []
        for token in sorted(tokens, key=lambda token: -self.probabilities[token]):
            symbol = self.symbols[token]
            shares = (float(p[token]) for p in shown.values())
            by = " ".join(name for name, found in self.candidates.items() if symbol in found)
            rows.append((symbol, *shares, symbol in self.closure, symbol in self.eliminated, by))
        columns = ("symbol", *shown, "closure", "eliminated", "candidate of")
        return Table("The prediction, beside the solvers'", columns, tuple(rows))

    def _attention(self) -> Grid:
        layers, heads, _ = self.attention.shape
        by_token = np.pad(self.attention.reshape(layers * heads, -1), ((0, 0), (0, 1)))
        by_fact = by_token.reshape(layers * heads, -1, TOKENS_PER_FACT).sum(2).T
        labels = zip(self.text.split(",")[1:], (*self.roles, "query"), strict=True)
        return Grid(
            "Attention from the final =, by fact and head",
            tuple(fact if role == "other" else f"{fact} {role}" for fact, role in labels),
            tuple(f"{layer}.{head}" for layer, head in np.ndindex(layers, heads)),
            tuple(map(tuple, by_fact.tolist())),
            "fact",
            "head",
            "attention",
        )


def _one(typed: str, what: str) -> text.Sequences:
    sequences = text.parse(typed, what)
    if len(sequences) > 1:
        raise InputError(f"There are {len(sequences):,} sequences in {what}. Give one.")
    return sequences


def _others(
    loaded: LoadedModel, request: OneSequence, tokens: Ints, under: Sequence[Intervention]
) -> tuple[Ints | None, str | None, str]:
    """What the interventions draw on, its text if it is one sequence, and that in words."""
    facts = (tokens.shape[1] + 1) // TOKENS_PER_FACT
    if all(intervention.source == "none" for intervention in under):
        if request.source is not None:
            raise InputError("Nothing takes activations from --source. Add --ablate or --patch.")
        return None, None, ""
    if request.source is not None:
        source = _one(request.source, "the source")
        others = to_tokens(source.facts(0)[None])[:, :-1]
        if others.shape != tokens.shape:
            raise InputError(
                f"The source has {len(source.facts(0)):,} facts and the sequence {facts:,}. "
                "They need the same number."
            )
        if (others == tokens).all():
            raise InputError("The source is the sequence itself, so it would change nothing.")
        return others, source.text(0), f"; activations from {source.text(0)}"
    dist = request.dist if request.text is None else "train"
    drawn = draw_set(loaded, dist, SPARE, facts, request.seed + 1)
    if request.mode == "mean":
        return drawn.tokens, None, f"; means over {drawn.about}"
    others = drawn.tokens[other_rows(tokens, drawn.tokens)]
    words = f"; activations from another {dist} sequence"
    return others, text.format_facts(to_facts(others))[0], words


def _refuse_drawing(request: OneSequence, under: Sequence[Intervention]) -> None:
    """Beside a typed sequence, the seed can only draw what its ablations take."""
    seeded = request.source is None and needs_stand_ins(under)
    if unused := options(request).keys() & (
        {"dist", "facts"} if seeded else {"dist", "facts", "seed"}
    ):
        raise InputError(f"{flag(min(unused))} says how to draw a sequence, and --text gives it.")


def _ideal(
    loaded: LoadedModel, facts: Ints, drawn: Batch | None
) -> tuple[Floats | None, tuple[str, ...]]:
    """The posterior [token] under the generator that drew the sequence, and notes on it."""
    if drawn is not None:
        found, notes = loaded.task.ideal(drawn), tuple[str, ...]()
    else:
        prior = Prior(structures=own_structures(loaded))
        try:
            found, notes = posteriors(facts[None], prior), (f"`ideal` assumes {prior}.",)
        except OutOfReach as error:
            return None, (str(error),)
    if found is None:
        return None, ()
    if np.isnan(found).any():
        return None, ("No mixture of this run's structures makes all of these facts true.",)
    return np.pad(found[0], (0, loaded.model.shape.vocabulary - found.shape[1])), notes


def examine(loaded: LoadedModel, request: OneSequence, progress: Progress) -> Examined:
    model, shape, under = loaded.model, loaded.model.shape, active(loaded, request)
    typed, drawn = request.text, None
    if typed is not None:
        _refuse_drawing(request, under)
    else:
        drawn = draw_set(loaded, request.dist, 1, loaded.length(request.facts), request.seed)
        typed = text.format_facts(to_facts(np.column_stack([drawn.tokens, drawn.answers])))[0]
    sequence = _one(typed, "the sequence")
    facts, symbols = sequence.facts(0), sequence.symbols(0)
    symbols += tuple(map(loaded.token_text, range(len(symbols), shape.vocabulary)))
    tokens = to_tokens(facts[None])[:, :-1]
    others, source, sourced = _others(loaded, request, tokens, under)

    patterns = [f"blocks.{layer}.attn.hook_pattern" for layer in range(shape.layers)]
    for chunk in chunks(model, tokens, others=others, progress=progress):
        seen = chunk.read([*residual_sites(shape), *patterns], under)
        intact, logits = (x[0].cpu() for x in chunk.logits([(), under]))
    stages, early = lens(model, seen)
    attribution = attribute(model, seen, patched=request.patch is not None)

    def named(members: Bools) -> tuple[str, ...]:
        return tuple(symbols[symbol] for symbol in np.flatnonzero(members))

    table: list[list[list[str]]] = [[[] for _ in range(SYMBOLS)] for _ in range(SYMBOLS)]
    for a, b, c in np.unique(facts[:-1], axis=0):
        table[a][b].append(symbols[c])
    answer, (ideal, notes) = facts[-1, 2], _ideal(loaded, facts, drawn)
    found = zip(solvers.ALGORITHMS, solvers.candidates(facts[None])[0], strict=True)
    return Examined(
        measured_on=loaded.measured_on(request, sequence.text(0) + sourced, under),
        notes=loaded.length_notes(len(facts)) + notes,
        text=sequence.text(0),
        source=source,
        symbols=symbols,
        facts=facts,
        roles=tuple(ROLES[role] for role in roles(facts[None])[0]),
        answer=symbols[answer] if answer >= 0 else None,
        prediction=symbols[int(logits.argmax())],
        logits=logits.numpy(),
        probabilities=logits.softmax(0).numpy(),
        ideal=ideal,
        intact_probabilities=intact.softmax(0).numpy() if under else None,
        candidates={name: named(members) for name, members in found},
        closure=named(solvers.closure(facts[None])[0]),
        eliminated=named(solvers.eliminated(facts[None])[0]),
        table=table,
        attention=np.stack([seen[site][0].cpu().numpy() for site in patterns]),
        lens=Lens(stages, early[0].softmax(1).cpu().numpy()),
        pushes=Attributions(attribution.names, attribution.pushes[0].cpu().numpy()),
    )
