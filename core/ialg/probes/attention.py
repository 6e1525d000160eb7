"""Attention and ablation on a text that the user types."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg import limits
from ialg.errors import InputError
from ialg.lazy import torch
from ialg.options import INDUCTIVE, Seed
from ialg.probes import patterns
from ialg.probes.active import active
from ialg.probes.engine.attending import pattern_sites
from ialg.probes.engine.running import chunks
from ialg.probes.head_scores import named_heads
from ialg.probes.heads import head_grid
from ialg.probes.loaded import LoadedModel
from ialg.probes.repeats import SHORTEST, Repeating
from ialg.probes.request import Intervened
from ialg.probes.sets import FEW
from ialg.results import Result
from ialg.task import Floats, Progress
from ialg.views import Cell, Grid, Panel, Table, View

PATTERNS = {
    "prefix-matching": patterns.prefix_matching,
    "previous-token": patterns.previous_token,
    "duplicate-token": patterns.duplicate_token,
}
_GUESSES = 5
_MOST_IN_A_GRID = 24


class Attention(Intervened, frozen=True, kw_only=True):
    """Show a head's attention on a text that you type, and what ablations do to its predictions."""

    name = "attention"
    tasks = INDUCTIVE

    text: Annotated[
        Annotated[str, Meta(max_length=20_000)] | None,
        Meta(description="The text to read. By default, one that repeats itself."),
    ] = None
    head: Annotated[
        str | None, Meta(description="LAYER.HEAD. By default, the best prefix matcher on the text.")
    ] = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return read_text(loaded, self, progress)


@dataclass(frozen=True)
class Guess:
    token: str
    probability: float
    intact: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Reading(Result):
    text: str
    tokens: tuple[str, ...]  # from the start token on
    head: str
    attention: Floats  # [query, key]
    scores: dict[str, Floats]  # [layer, head], for each pattern that this text has
    predictions: tuple[str, ...]  # after each token
    probabilities: Floats  # of each token that follows one, under the interventions
    intact_probabilities: Floats | None
    guesses: tuple[Guess, ...]  # at the token after the text

    def view(self) -> View:
        shown = [repr(token)[1:-1].replace("\\\\x", "\\x") for token in self.tokens]
        before = self.intact_probabilities
        both = ("intact", "ablated") if before is not None else ("p",)
        guesses: tuple[tuple[Cell, ...], ...] = tuple(
            (repr(g.token), *(g.intact, g.probability)[-len(both) :]) for g in self.guesses
        )
        chances = [self.probabilities] if before is None else [before, self.probabilities]
        rows: list[tuple[Cell, ...]] = []
        for query, key in enumerate(self.attention.argmax(1).tolist()):
            next_token = [float(p[query]) if query < len(p) else None for p in chances]
            seen = f"{key} {shown[key]}", float(self.attention[query, key])
            rows.append((query, shown[query], *seen, repr(self.predictions[query]), *next_token))
        columns = (
            "at",
            "token",
            f"{self.head} looks at",
            "attention",
            "now predicts" if before is not None else "predicts",
            *both,
        )
        panels: list[Panel] = [
            Table("What comes next", ("token", *both), guesses),
            Table("Each token, with the probability of the one after it", columns, tuple(rows)),
        ]
        if len(shown) <= _MOST_IN_A_GRID:
            cells = tuple(
                tuple(x if key <= query else None for key, x in enumerate(row))
                for query, row in enumerate(self.attention.tolist())
            )
            names = tuple(f"{i} {token}" for i, token in enumerate(shown))
            title = f"Attention of {self.head}, from each row to each column"
            panels.append(Grid(title, names, tuple(map(str, range(len(shown)))), cells))
        panels += [head_grid(f"{name}, on this text", x) for name, x in self.scores.items()]
        return self._view("Attention", *panels)


def read_text(loaded: LoadedModel, request: Attention, progress: Progress) -> Reading:
    model, task, under = loaded.model, loaded.task, active(loaded, request)
    assert isinstance(task, Repeating)
    chosen = named_heads(loaded, (request.head,) if request.head else ())
    text = task.example if request.text is None else request.text
    tokens = np.concatenate([[task.alphabet.start], task.encode(text)]).astype(np.int64)[None]
    length = tokens.shape[1]
    if not 1 < length <= limits.TYPED_TOKENS:
        raise InputError(
            f"The text has {length - 1:,} tokens, and must have 1 to {limits.TYPED_TOKENS - 1:,}."
        )
    others = task.alphabet.repeats(np.random.default_rng(request.seed), FEW, max(length, SHORTEST))
    (chunk,) = chunks(model, tokens, others=others[:, :length], progress=progress)
    sites, passes = pattern_sites(model), []
    for variant in [(), under] if under else [()]:
        seen = chunk.read([*sites, "logits"], variant, last=False)
        by_head = torch.stack([seen[site][0] for site in sites])
        passes.append((by_head.cpu().numpy(), seen["logits"][0].softmax(-1).cpu().numpy()))
    (intact_attention, intact), (attention, after) = passes[0], passes[-1]

    masks = {name: pattern(tokens)[0] for name, pattern in PATTERNS.items()}
    scores = {
        name: attention[..., mask].sum(-1) / mask.any(1).sum()
        for name, mask in masks.items()
        if mask.any()
    }
    # Chosen on the intact model, so that an ablation shows what becomes of the same head.
    best = model.shape.all_heads[intact_attention[..., masks[next(iter(scores))]].sum(-1).argmax()]
    head = chosen[0] if chosen else best
    likely = np.argsort(-np.maximum(intact[-1], after[-1]), kind="stable")[:_GUESSES]
    following = np.arange(length - 1), tokens[0, 1:]
    drawn = any(i.source != "none" for i in under)
    return Reading(
        measured_on=loaded.measured_on(request, f"a text of {length - 1:,} tokens", under),
        notes=("Ablated heads take their output from repeated random tokens.",) * drawn,
        text=text,
        tokens=tuple(map(loaded.token_text, tokens[0].tolist())),
        head=str(head),
        attention=attention[head.layer, head.head],
        scores=scores,
        predictions=tuple(map(loaded.token_text, after.argmax(1).tolist())),
        probabilities=after[following],
        intact_probabilities=intact[following] if under else None,
        guesses=tuple(
            Guess(loaded.token_text(t), float(after[-1, t]), float(intact[-1, t]))
            for t in likely.tolist()
        ),
    )
