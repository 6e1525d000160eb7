"""The head scores of the induction paper, for any task."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
lazy import torch

from ialg import stats
from ialg.errors import InputError
from ialg.probes import composition, patterns
from ialg.probes.accuracy import evaluate_set
from ialg.probes.active import active
from ialg.probes.engine.attending import Pattern, pattern_sites
from ialg.probes.engine.interventions import Intervention, ablate, patch
from ialg.probes.engine.places import Part, parse_part
from ialg.probes.engine.running import Chunk
from ialg.probes.engine.stand_ins import FEW
from ialg.probes.heads import (
    DRAWING,
    HEAD_SCORES,
    INTERVENING,
    OWN_SEQUENCES,
    Heads,
    HeadScore,
    Scores,
    ablation_effect,
)
from ialg.probes.loaded import LoadedModel
from ialg.probes.pairs import draw_pairs
from ialg.probes.paths import Path, patch_paths
from ialg.probes.progress import portion
from ialg.probes.sets import Questions, QuestionSet
from ialg.probes.trials import (
    Trials,
    alphabet,
    attention_on,
    by_sequence,
    mean_of_known,
    names_sequences,
    ready_for,
    repeats,
    repeats_unless_named,
)
from ialg.reproduce import refuse_unused
from ialg.task import Floats, Ints, Progress, silent

INDUCTION_HEAD = 0.3  # the least prefix matching of one. Attention spread evenly scores about .04
PREVIOUS_TOKEN_HEAD = 0.3
_DIAGONAL_TOKENS = 256
_ONE_LAYER = "In a model of one layer, no head feeds another."


def _scores(
    loaded: LoadedModel, asked: QuestionSet, under: Sequence[Intervention], each: Floats
) -> Scores:
    """From each sequence's scores, which are NaN where it has no token that counts."""
    estimates = [mean_of_known(head) for head in each.reshape(len(each), -1).T]
    if not estimates[0].n:
        raise InputError(f"This score reads tokens that repeat, and none does in {asked.name}.")
    left_out = len(asked) - estimates[0].n
    notes = (f"In {left_out:,} of the sequences no token repeats, so they are left out.",)
    scores = Scores.of(loaded.model.shape, estimates, asked.about, under)
    return replace(scores, notes=asked.notes + notes * bool(left_out), longest=asked.longest)


def _attention(pattern: Pattern, loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    under = active(loaded, request)
    asked = ready_for(loaded, repeats_unless_named(loaded, request), under, request.seed)
    return _scores(loaded, asked, under, attention_on(loaded, asked, [pattern], under, progress))


def copying(loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    """Each head's direct push on the tokens that it attends to, less its mean push on all tokens.

    Only queries that have occurred before count, and the first token is not a token to copy.
    """
    model, under, unembedding = loaded.model, active(loaded, request), loaded.model.unembedding
    asked = ready_for(loaded, repeats_unless_named(loaded, request), under, request.seed)
    layers, sites = model.shape.layers, pattern_sites(model)
    zs = [Part(layer, 0).site for layer in range(layers)]
    final = f"blocks.{layers - 1}.hook_resid_post"
    symbols = torch.as_tensor(alphabet(loaded.task).symbols, device=model.device)
    usual = unembedding.matrix[:, symbols].mean(1)

    def pushes(chunk: Chunk, tokens: Ints) -> Floats:
        wanted = unembedding.matrix.T[chunk.tokens[:, 1:]] - usual
        wanted = wanted - wanted.mean(-1, keepdim=True) * unembedding.centres
        directions = [
            torch.einsum("skd,hed->shke", wanted, model.attention_output(layer)[0])
            for layer in range(layers)
        ]
        totals, queries = np.zeros((len(tokens), layers, model.shape.heads)), np.zeros(len(tokens))
        for window, seen in chunk.windows([*sites, *zs, final], under):
            counted = patterns.duplicate_token(tokens, window).any(2)
            residual = seen[final] - seen[final].mean(-1, keepdim=True) * unembedding.centres
            scale = (residual.square().mean(-1) + unembedding.epsilon).sqrt()
            weights = torch.as_tensor(counted).to(scale) / scale
            for layer, site in enumerate(sites):
                attended = seen[site][..., 1:] @ directions[layer][:, :, : window.stop - 1]
                push = torch.einsum("shqe,sqhe,sq->sh", attended, seen[zs[layer]], weights)
                totals[:, layer] += push.cpu().numpy()
            queries += counted.sum(1)
        return totals / np.where(queries > 0, queries, np.nan)[:, None, None]

    return _scores(loaded, asked, under, by_sequence(loaded, asked, pushes, progress))


def ov_eigenvalues(loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    tokens = alphabet(loaded.task).symbols
    values = composition.positive_eigenvalues(loaded.model, tokens)
    return Scores(values=values, sequences=f"the weights alone, over {len(tokens):,} tokens")


def weight_notes(loaded: LoadedModel) -> tuple[str, ...]:
    """What the weights of attention alone leave out."""
    model = loaded.model
    smeared = loaded.run is not None and loaded.run.config.model.smeared_keys
    notes = {
        "Rotary QK circuits depend on distance. These are at distance 0.": model.rotary,
        "Paths through MLPs are not counted.": model.shape.has_mlps,
        "Smearing is not counted: these are the keys before it.": smeared,
        _ONE_LAYER: model.shape.layers == 1,
    }
    return tuple(note for note, applies in notes.items() if applies)


def _composed(route: str, loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    model = loaded.model
    scores = composition.composition(model, progress)[composition.ROUTES.index(route)]
    chance = composition.baseline(model)
    return Scores(
        values=np.fmax.reduce(scores).reshape(model.shape.layers, -1) - chance.mean,
        sequences=f"the weights alone; {chance}",
        notes=weight_notes(loaded),
    )


def diagonal_tokens(loaded: LoadedModel, seed: int) -> Ints:
    return np.random.default_rng(seed).permutation(alphabet(loaded.task).symbols)[:_DIAGONAL_TOKENS]


def qk_diagonal(loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    model, heads = loaded.model, loaded.model.shape.all_heads
    if len(alphabet(loaded.task).symbols) <= _DIAGONAL_TOKENS:
        refuse_unused(request, ["seed"], "picks tokens from a large vocabulary, and here all count")
    scores = composition.composition(model, portion(progress, 0, 0.5))[1]
    tokens, values = diagonal_tokens(loaded, request.seed), np.full(len(heads), np.nan)
    for i in range(model.shape.heads, len(heads)):
        progress(0.5 + i / len(heads) / 2, "Reading QK circuits")
        sender = heads[int(np.nanargmax(scores[:, i]))]
        values[i] = composition.qk_diagonal(model, sender, heads[i], tokens)
    return Scores(
        values=values.reshape(model.shape.layers, -1),
        sequences=f"the weights alone, over {len(tokens):,} tokens",
        notes=weight_notes(loaded),
    )


def pattern_scores(
    loaded: LoadedModel,
    pattern: Pattern,
    n: int,
    length: int | None,
    seed: int,
    progress: Progress = silent,
) -> dict[Part, float]:
    """Each head's attention on a pattern, in repeated random tokens, highest first."""
    asked = QuestionSet.of([Questions(repeats(loaded, n, length, seed))])
    values = attention_on(loaded, asked, [pattern], (), progress).mean(0).ravel().tolist()
    return dict(sorted(zip(loaded.model.shape.all_heads, values, strict=True), key=lambda x: -x[1]))


def named_heads(loaded: LoadedModel, names: tuple[str, ...]) -> list[Part]:
    heads = list(dict.fromkeys(map(parse_part, names)))
    for head in heads:
        if head.head is None:
            raise InputError(f"{head} is an MLP, and this needs a head, such as 1.2.")
        loaded.model.shape.check(ablate(head))
    return heads


def receivers_of(
    loaded: LoadedModel, request: Any, trials: Trials, progress: Progress = silent
) -> list[Part]:
    """The heads of `into`, or else the induction or copying heads, best first. At least one.

    Heads of the first layer are left out, since no head feeds them.
    """
    if named := named_heads(loaded, request.into):
        if first := [head for head in named if head.layer == 0]:
            raise InputError(f"No head feeds {first[0]}: it is in the first layer.")
        return named
    drawn = request.n, request.facts, request.seed
    if trials.everywhere:
        scores = pattern_scores(loaded, patterns.prefix_matching, *drawn, progress)
        least = INDUCTION_HEAD
    else:
        pairs = trials.asked
        if loaded.task.pair_names and not names_sequences(loaded, request):
            pairs = QuestionSet.of_pairs(draw_pairs(loaded, None, max(request.n, FEW), *drawn[1:]))
        scores = _carried(loaded, pairs, progress)
        least = max(scores.values()) / 3
    ranked = sorted((head for head in scores if head.layer), key=lambda head: -scores[head])
    return [head for head in ranked if scores[head] >= least] or ranked[:1]


def _carried(loaded: LoadedModel, pairs: QuestionSet, progress: Progress) -> dict[Part, float]:
    """The gain in the probability of the source's answer, with a head's last output from there."""
    aimed = tuple(
        replace(group, batch=replace(group.batch, answers=group.paired.answers))
        for group in pairs.groups
        if group.paired is not None
    )
    heads = loaded.model.shape.all_heads
    variants = [[], *([patch(head)] for head in heads)]
    before, *afters = evaluate_set(loaded, replace(pairs, groups=aimed), variants, progress)
    gains = (mean_of_known(after.probabilities - before.probabilities).value for after in afters)
    return dict(zip(heads, gains, strict=True))


def _path(route: str, loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    shape, trials = loaded.model.shape, Trials.of(loaded, request)
    if shape.layers == 1 and not request.into:
        return Scores(values=np.full((1, shape.heads), np.nan), sequences="", notes=(_ONE_LAYER,))
    receivers = receivers_of(loaded, request, trials, portion(progress, 0, 0.1))
    senders = [h for h in shape.all_heads if h.layer < max(head.layer for head in receivers)]
    paths = [Path((sender,), route, tuple(receivers)) for sender in senders]
    losses = [
        effect.loss for effect in patch_paths(loaded, trials, paths, portion(progress, 0.1, 1))
    ]
    unreached = [stats.Estimate(np.nan, np.nan, np.nan, 0)] * (len(shape.all_heads) - len(senders))
    into = f"each head's path into {route} of {', '.join(map(str, receivers))}"
    scores = Scores.of(shape, losses + unreached, f"{trials.asked.about}; {into}, {trials.source}")
    return replace(scores, notes=trials.asked.notes, longest=trials.asked.longest)


def add_head_scores() -> None:
    on_sets = (*DRAWING, *INTERVENING, *OWN_SEQUENCES, "pure")

    def add(name: str, function: Any, about: str, takes: tuple[str, ...]) -> None:
        HEAD_SCORES.add(name, HeadScore(function, about, takes=takes))

    about = "Attention on what followed this token's earlier occurrences"
    add("prefix-matching", partial(_attention, patterns.prefix_matching), about, on_sets)
    about = "Accuracy lost when the head is ablated"
    add("ablation", ablation_effect, about, (*on_sets, "mode", "joint"))
    about = "Attention on the token before"
    add("previous-token", partial(_attention, patterns.previous_token), about, on_sets)
    about = "Attention on this token's earlier occurrences"
    add("duplicate-token", partial(_attention, patterns.duplicate_token), about, on_sets)
    about = "The direct push on the tokens that the head attends to, in logits"
    add("copying", copying, about, on_sets)
    about = "The share of the OV circuit's eigenvalues that are positive"
    add("ov-eigenvalues", ov_eigenvalues, about, ())
    about = (
        "Tokens on the diagonal of the virtual QK circuit, through the head that K-composes most"
    )
    add("qk-diagonal", qk_diagonal, about, ("seed",))
    for route, inputs in zip(composition.ROUTES, ("queries", "keys", "values"), strict=True):
        about = f"The most that its {inputs} compose with an earlier head, above random weights"
        add(f"{route.lower()}-composition", partial(_composed, route), about, ())
        about = f"Rise in the loss, in nats, when its path into the receivers' {inputs} is patched"
        takes = (*DRAWING, *OWN_SEQUENCES, "pure", "into")
        add(f"path-{route.lower()}", partial(_path, route), about, takes)
