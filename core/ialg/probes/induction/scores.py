"""The head scores of the induction paper, for any subject."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from ialg import stats
from ialg.algebra.pairs import copy_pairs
from ialg.errors import InputError
from ialg.experiments.heads import Heads
from ialg.induction import patterns
from ialg.probes.active import active
from ialg.probes.copying import indirect_effects
from ialg.probes.engine.attending import Pattern, attention_on, pattern_sites
from ialg.probes.engine.interventions import Part, ablate, parse_part
from ialg.probes.engine.running import chunks
from ialg.probes.heads import Scores
from ialg.probes.induction import composition
from ialg.probes.induction.paths import Path, patch_paths
from ialg.probes.induction.trials import Trials, alphabet, copying_trials, repeats
from ialg.probes.progress import portion
from ialg.probes.sets import FEW, SPARE
from ialg.probes.subject import Subject
from ialg.task import Floats, Ints, Progress, silent

INDUCTION_HEAD = 0.3  # the least prefix matching of one. Attention spread evenly scores about .04
PREVIOUS_TOKEN_HEAD = 0.3
_DIAGONAL_TOKENS = 256
_NO_FACTS = "These sequences are not facts, so an algebra model has never seen their like."
_ONE_LAYER = "In a model of one layer, no head feeds another."


def _scores(subject: Subject, request: Heads, trials: Trials, by_sequence: Floats) -> Scores:
    estimates = [stats.mean(head) for head in by_sequence.reshape(len(by_sequence), -1).T]
    scores = Scores.of(subject.model.shape, estimates, trials.about, active(subject, request))
    return replace(scores, notes=(_NO_FACTS,) * (subject.task_name == "algebra"))


def _attention(pattern: Pattern, subject: Subject, request: Heads, progress: Progress) -> Scores:
    trials = repeats(subject, request.n, request.facts, request.seed)
    under = active(subject, request)
    shares = attention_on(
        subject.model, trials.tokens, pattern, under, progress, spare(subject, request)
    )
    return _scores(subject, request, trials, shares)


def spare(subject: Subject, request: Heads) -> Ints | None:
    """What ablations draw on, where the request's own sequences are too few."""
    if request.n >= (SPARE if request.mode == "mean" else FEW):
        return None
    return repeats(subject, max(request.n, FEW), request.facts, request.seed + 1).tokens


prefix_matching = partial(_attention, patterns.prefix_matching)
previous_token = partial(_attention, patterns.previous_token)
duplicate_token = partial(_attention, patterns.duplicate_token)


def copying(subject: Subject, request: Heads, progress: Progress) -> Scores:
    """Each head's direct push on the tokens that it attends to, less its mean push on all tokens.

    Only queries that have occurred before count, and the start token is not a token to copy.
    """
    model, under, unembedding = subject.model, active(subject, request), subject.model.unembedding
    trials, layers = repeats(subject, request.n, request.facts, request.seed), model.shape.layers
    zs = [Part(layer, 0).site for layer in range(layers)]
    final = f"blocks.{layers - 1}.hook_resid_post"
    usual = unembedding.matrix[:, torch.as_tensor(alphabet(subject).symbols)].mean(1)
    pushes = np.empty((request.n, layers, model.shape.heads), np.float32)
    for chunk in chunks(model, trials.tokens, others=spare(subject, request), progress=progress):
        seen = chunk.read([*pattern_sites(model), *zs, final], under, last=False)
        counted = torch.as_tensor(trials.pattern(trials.tokens[chunk.rows]).any(2)).to(usual)
        residual = seen[final] - seen[final].mean(-1, keepdim=True) * unembedding.centres
        scale = (residual.square().mean(-1) + unembedding.epsilon).sqrt()
        weights = counted / counted.sum(1, keepdim=True) / scale
        wanted = unembedding.matrix.T[chunk.tokens[:, 1:]] - usual
        wanted = wanted - wanted.mean(-1, keepdim=True) * unembedding.centres
        for layer, site in enumerate(pattern_sites(model)):
            directions = torch.einsum("skd,hed->shke", wanted, model.attention_output(layer)[0])
            attended = seen[site][..., 1:] @ directions
            push = torch.einsum("shqe,sqhe,sq->sh", attended, seen[zs[layer]], weights)
            pushes[chunk.rows, layer] = push.cpu().numpy()
    return _scores(subject, request, trials, pushes)


def ov_eigenvalues(subject: Subject, request: Heads, progress: Progress) -> Scores:
    tokens = alphabet(subject).symbols
    values = composition.positive_eigenvalues(subject.model, tokens)
    return Scores(values=values, sequences=f"the weights alone, over {len(tokens):,} tokens")


def weight_notes(subject: Subject) -> tuple[str, ...]:
    """What the weights of attention alone leave out."""
    model = subject.model
    smeared = subject.run is not None and subject.run.config.model.smeared_keys
    notes = {
        "Rotary QK circuits depend on distance. These are at distance 0.": model.rotary,
        "Paths through MLPs are not counted.": model.shape.has_mlps,
        "Smearing is not counted: these are the keys before it.": smeared,
        _ONE_LAYER: model.shape.layers == 1,
    }
    return tuple(note for note, applies in notes.items() if applies)


def _composed(route: str, subject: Subject, request: Heads, progress: Progress) -> Scores:
    model = subject.model
    scores = composition.composition(model, progress)[composition.ROUTES.index(route)]
    chance = composition.baseline(model)
    return Scores(
        values=np.fmax.reduce(scores).reshape(model.shape.layers, -1) - chance.mean,
        sequences=f"the weights alone; {chance}",
        notes=weight_notes(subject),
    )


q_composition, k_composition, v_composition = (partial(_composed, r) for r in composition.ROUTES)


def diagonal_tokens(subject: Subject, seed: int) -> Ints:
    return np.random.default_rng(seed).permutation(alphabet(subject).symbols)[:_DIAGONAL_TOKENS]


def qk_diagonal(subject: Subject, request: Heads, progress: Progress) -> Scores:
    model, heads = subject.model, subject.model.shape.all_heads
    scores = composition.composition(model, portion(progress, 0, 0.5))[1]
    tokens, values = diagonal_tokens(subject, request.seed), np.full(len(heads), np.nan)
    for i in range(model.shape.heads, len(heads)):
        progress(0.5 + i / len(heads) / 2, "Reading QK circuits")
        sender = heads[int(np.nanargmax(scores[:, i]))]
        values[i] = composition.qk_diagonal(model, sender, heads[i], tokens)
    return Scores(
        values=values.reshape(model.shape.layers, -1),
        sequences=f"the weights alone, over {len(tokens):,} tokens",
        notes=weight_notes(subject),
    )


def pattern_scores(
    subject: Subject,
    pattern: Pattern,
    n: int,
    length: int | None,
    seed: int,
    progress: Progress = silent,
) -> dict[Part, float]:
    """Each head's attention on a pattern, in repeated random tokens, highest first."""
    tokens = repeats(subject, n, length, seed).tokens
    values = (
        attention_on(subject.model, tokens, pattern, progress=progress).mean(0).ravel().tolist()
    )
    return dict(
        sorted(zip(subject.model.shape.all_heads, values, strict=True), key=lambda x: -x[1])
    )


def named_heads(subject: Subject, names: tuple[str, ...]) -> list[Part]:
    heads = list(dict.fromkeys(map(parse_part, names)))
    for head in heads:
        if head.head is None:
            raise InputError(f"{head} is an MLP, and this needs a head, such as 1.2.")
        subject.model.shape.check(ablate(head))
    return heads


def copying_heads(
    subject: Subject, n: int, length: int | None, seed: int, progress: Progress = silent
) -> list[Part]:
    """The induction heads, or an algebra model's copying heads, best first. At least one.

    Heads of the first layer are left out, since no head feeds them.
    """
    model, heads = subject.model, subject.model.shape.all_heads
    if subject.task_name == "algebra":
        pairs = copy_pairs("minimal", max(n, FEW), subject.length(length), seed)
        effects = indirect_effects(model, pairs, [[head] for head in heads], progress=progress)
        scores = {head: effect.value for head, effect in zip(heads, effects, strict=True)}
        least = max(scores.values()) / 3
    else:
        scores = pattern_scores(subject, patterns.prefix_matching, n, length, seed, progress)
        least = INDUCTION_HEAD
    fed = [head for head in heads if head.layer]
    ranked = sorted(fed, key=lambda head: -scores[head])
    return [head for head in ranked if scores[head] >= least] or ranked[:1]


def named_receivers(subject: Subject, names: tuple[str, ...]) -> list[Part]:
    heads = named_heads(subject, names)
    if first := [head for head in heads if head.layer == 0]:
        raise InputError(f"No head feeds {first[0]}: it is in the first layer.")
    return heads


def _path(route: str, subject: Subject, request: Heads, progress: Progress) -> Scores:
    shape, drawn = subject.model.shape, (request.n, request.facts)
    if shape.layers == 1:
        return Scores(values=np.full((1, shape.heads), np.nan), sequences="", notes=(_ONE_LAYER,))
    receivers = named_receivers(subject, request.into) or copying_heads(
        subject, *drawn, request.seed, portion(progress, 0, 0.1)
    )
    senders = [h for h in shape.all_heads if h.layer < max(head.layer for head in receivers)]
    trials, sources = (copying_trials(subject, *drawn, request.seed + i) for i in range(2))
    paths = [Path((sender,), route, tuple(receivers)) for sender in senders]
    effects = patch_paths(subject.model, trials, sources.tokens, paths, portion(progress, 0.1, 1))
    unreached = [stats.Estimate(np.nan, np.nan, np.nan, request.n)] * len(shape.all_heads)
    estimates = [*(effect.loss for effect in effects), *unreached[len(senders) :]]
    about = f"{trials.about}; each head's path into {route} of {', '.join(map(str, receivers))}"
    return Scores.of(shape, estimates, f"{about}, from another sequence")


path_q, path_k, path_v = (partial(_path, route) for route in composition.ROUTES)
