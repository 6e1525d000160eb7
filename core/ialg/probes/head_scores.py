"""The head scores of the induction paper, for any subject."""

from dataclasses import replace
from functools import partial

import numpy as np

from ialg import stats
from ialg.algebra.pairs import copy_pairs
from ialg.errors import InputError
from ialg.lazy import torch
from ialg.probes import composition, patterns
from ialg.probes.active import active
from ialg.probes.engine.attending import Pattern, attention_on, pattern_sites
from ialg.probes.engine.interventions import Part, ablate, parse_part
from ialg.probes.engine.running import chunks
from ialg.probes.heads import Heads, Scores
from ialg.probes.loaded import LoadedModel
from ialg.probes.paths import Path, patch_paths
from ialg.probes.progress import portion
from ialg.probes.sets import FEW, SPARE
from ialg.probes.trials import Trials, alphabet, copying_trials, repeats
from ialg.task import Floats, Ints, Progress, silent

INDUCTION_HEAD = 0.3  # the least prefix matching of one. Attention spread evenly scores about .04
PREVIOUS_TOKEN_HEAD = 0.3
_DIAGONAL_TOKENS = 256
_NO_FACTS = "These sequences are not facts, so an algebra model has never seen their like."
_ONE_LAYER = "In a model of one layer, no head feeds another."


def _scores(loaded: LoadedModel, request: Heads, trials: Trials, by_sequence: Floats) -> Scores:
    estimates = [stats.mean(head) for head in by_sequence.reshape(len(by_sequence), -1).T]
    scores = Scores.of(loaded.model.shape, estimates, trials.about, active(loaded, request))
    return replace(scores, notes=(_NO_FACTS,) * (loaded.task_name == "algebra"))


def _attention(pattern: Pattern, loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    trials = repeats(loaded, request.n, request.facts, request.seed)
    under = active(loaded, request)
    shares = attention_on(
        loaded.model, trials.tokens, pattern, under, progress, spare(loaded, request)
    )
    return _scores(loaded, request, trials, shares)


def spare(loaded: LoadedModel, request: Heads) -> Ints | None:
    """What ablations draw on, where the request's own sequences are too few."""
    if request.n >= (SPARE if request.mode == "mean" else FEW):
        return None
    return repeats(loaded, max(request.n, FEW), request.facts, request.seed + 1).tokens


prefix_matching = partial(_attention, patterns.prefix_matching)
previous_token = partial(_attention, patterns.previous_token)
duplicate_token = partial(_attention, patterns.duplicate_token)


def copying(loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    """Each head's direct push on the tokens that it attends to, less its mean push on all tokens.

    Only queries that have occurred before count, and the start token is not a token to copy.
    """
    model, under, unembedding = loaded.model, active(loaded, request), loaded.model.unembedding
    trials, layers = repeats(loaded, request.n, request.facts, request.seed), model.shape.layers
    zs = [Part(layer, 0).site for layer in range(layers)]
    final = f"blocks.{layers - 1}.hook_resid_post"
    usual = unembedding.matrix[:, torch.as_tensor(alphabet(loaded).symbols)].mean(1)
    pushes = np.empty((request.n, layers, model.shape.heads), np.float32)
    for chunk in chunks(model, trials.tokens, others=spare(loaded, request), progress=progress):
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
    return _scores(loaded, request, trials, pushes)


def ov_eigenvalues(loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    tokens = alphabet(loaded).symbols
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


q_composition, k_composition, v_composition = (partial(_composed, r) for r in composition.ROUTES)


def diagonal_tokens(loaded: LoadedModel, seed: int) -> Ints:
    return np.random.default_rng(seed).permutation(alphabet(loaded).symbols)[:_DIAGONAL_TOKENS]


def qk_diagonal(loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    model, heads = loaded.model, loaded.model.shape.all_heads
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
    tokens = repeats(loaded, n, length, seed).tokens
    values = attention_on(loaded.model, tokens, pattern, progress=progress).mean(0).ravel().tolist()
    return dict(sorted(zip(loaded.model.shape.all_heads, values, strict=True), key=lambda x: -x[1]))


def named_heads(loaded: LoadedModel, names: tuple[str, ...]) -> list[Part]:
    heads = list(dict.fromkeys(map(parse_part, names)))
    for head in heads:
        if head.head is None:
            raise InputError(f"{head} is an MLP, and this needs a head, such as 1.2.")
        loaded.model.shape.check(ablate(head))
    return heads


def copying_heads(
    loaded: LoadedModel, n: int, length: int | None, seed: int, progress: Progress = silent
) -> list[Part]:
    """The induction heads, or an algebra model's copying heads, best first. At least one.

    Heads of the first layer are left out, since no head feeds them.
    """
    model, heads = loaded.model, loaded.model.shape.all_heads
    if loaded.task_name == "algebra":
        from ialg.algebra.topics.copying import indirect_effects

        pairs = copy_pairs("minimal", max(n, FEW), loaded.length(length), seed)
        effects = indirect_effects(model, pairs, [[head] for head in heads], progress=progress)
        scores = {head: effect.value for head, effect in zip(heads, effects, strict=True)}
        least = max(scores.values()) / 3
    else:
        scores = pattern_scores(loaded, patterns.prefix_matching, n, length, seed, progress)
        least = INDUCTION_HEAD
    fed = [head for head in heads if head.layer]
    ranked = sorted(fed, key=lambda head: -scores[head])
    return [head for head in ranked if scores[head] >= least] or ranked[:1]


def named_receivers(loaded: LoadedModel, names: tuple[str, ...]) -> list[Part]:
    heads = named_heads(loaded, names)
    if first := [head for head in heads if head.layer == 0]:
        raise InputError(f"No head feeds {first[0]}: it is in the first layer.")
    return heads


def _path(route: str, loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    shape, drawn = loaded.model.shape, (request.n, request.facts)
    if shape.layers == 1:
        return Scores(values=np.full((1, shape.heads), np.nan), sequences="", notes=(_ONE_LAYER,))
    receivers = named_receivers(loaded, request.into) or copying_heads(
        loaded, *drawn, request.seed, portion(progress, 0, 0.1)
    )
    senders = [h for h in shape.all_heads if h.layer < max(head.layer for head in receivers)]
    trials, sources = (copying_trials(loaded, *drawn, request.seed + i) for i in range(2))
    paths = [Path((sender,), route, tuple(receivers)) for sender in senders]
    effects = patch_paths(loaded.model, trials, sources.tokens, paths, portion(progress, 0.1, 1))
    unreached = [stats.Estimate(np.nan, np.nan, np.nan, request.n)] * len(shape.all_heads)
    estimates = [*(effect.loss for effect in effects), *unreached[len(senders) :]]
    about = f"{trials.about}; each head's path into {route} of {', '.join(map(str, receivers))}"
    return Scores.of(shape, estimates, f"{about}, from another sequence")


path_q, path_k, path_v = (partial(_path, route) for route in composition.ROUTES)
