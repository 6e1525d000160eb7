"""The claims about the order in which skills arrive."""

from itertools import pairwise

from ialg.algebra.topics.phases import SKILLS, Phases, PhasesResult, Training
from ialg.algebra.topics.scope import (
    SHORT,
    up_to,
)
from ialg.report.claim import Claim, ReportContext, Untestable, Verdict
from ialg.runs.folder import Run, open_run

_SEVEN = tuple(SKILLS)[:7]
_ORDER = (
    *pairwise(("structure", "closure", "copy", "commute", "elimination")),
    ("commute", "demotion"),
)
_CLOSURE = "closure was read at the =, where any skill raises it"
_TIED = " Two of them arrive between the same two checkpoints, so their order is not known."


def _phases(context: ReportContext) -> PhasesResult:
    request = Phases(
        others=context.request.others,
        n=context.n(96),
        facts=up_to(context, SHORT),
        checkpoints=48,
        seed=context.seed,
    )
    return context.measure(request, PhasesResult)


def _unstaged(context: ReportContext, *others: Run) -> PhasesResult:
    for run in (context.loaded.its_run(), *others):
        if len(run.config.stages) > 1:
            raise Untestable(
                f"The data of {run.name} changes in stages, which may set the order. Test this "
                "on a run with one stage, such as one of the preset `natural`."
            )
    return _phases(context)


def _onsets(run: Training, *skills: str) -> list[int | None]:
    if missing := [skill for skill in skills if skill not in run.skills]:
        raise Untestable(f"The structures of {run.name} have no sequences that test {missing[0]}.")
    return [run.skills[skill].onset for skill in skills]


def _listed(run: Training, *skills: str) -> str:
    onsets = zip(skills, _onsets(run, *skills), strict=True)
    return ", ".join(f"{name} {'none' if s is None else format(s, ',')}" for name, s in onsets)


def in_order(run: Training, *pairs: tuple[str, str]) -> bool | None:
    """Whether the first skill of each pair arrives before the second. None if two are tied."""
    gaps = []
    for first, second in (_onsets(run, *pair) for pair in pairs):
        if first is None or second is None:
            return False
        gaps.append(second - first)
    return None if min(gaps) == 0 else min(gaps) > 0


def _tied(holds: bool | None) -> str:
    return _TIED if holds is None else ""


def _ordered(context: ReportContext, skill: str, *pairs: tuple[str, str]) -> Verdict:
    result = _unstaged(context)
    run, named = result.runs[0], {name for pair in pairs for name in pair}
    holds, onsets = in_order(run, *pairs), _listed(run, *(s for s in SKILLS if s in named))
    detail = f"The step of the onset of {skill}. Onsets: {onsets}.{_tied(holds)}"
    return Verdict(holds, run.skills[skill].onset, detail, result, what=f"step of {skill}'s onset")


def _all_arrive(context: ReportContext) -> Verdict:
    result = _phases(context)
    run = result.runs[0]
    count = sum(onset is not None for onset in _onsets(run, *_SEVEN))
    detail = f"The skills with an onset. Their steps: {_listed(run, *_SEVEN)}."
    for name, skill in run.skills.items():
        if name in _SEVEN and skill.onset is None:
            detail += f" {name.title()} ends at {skill.final:.2f} (chance {skill.chance:.2f})."
    return Verdict(count == len(_SEVEN), count, detail, result, what="skills with an onset")


def _structure_first(context: ReportContext) -> Verdict:
    return _ordered(context, "closure", ("structure", "closure"), ("closure", "copy"))


def _promotion_early(context: ReportContext) -> Verdict:
    result = _unstaged(context)
    run = result.runs[0]
    before, copy = in_order(run, ("promotion", "copy")), run.skills["copy"].onset
    curve = zip(run.steps, run.curves["identity"], strict=True)
    best = max((level for step, level in curve if copy is None or step < copy), default=None)
    detail = (
        "The best accuracy on identity before the onset of copy. "
        f"Onsets: {_listed(run, 'closure', 'promotion', 'copy')}."
    )
    holds = best is not None and 0.4 <= best <= 0.6 and before
    return Verdict(holds, best, detail + _tied(holds), result, what="accuracy on identity")


def _copy_drop(context: ReportContext) -> Verdict:
    result = _unstaged(context)
    run = result.runs[0]
    first, copy = _onsets(run, "structure", "copy")
    onsets = f"Onsets: {_listed(run, 'structure', 'copy')}."
    if first is None or copy is None or first > copy:
        return Verdict(False, None, onsets, result)
    loss = dict(zip(run.steps, run.curves["answer_loss"], strict=True))
    marks = first, run.skills["copy"].after or 0, copy, run.steps[-1]
    if any(start >= end for start, end in pairwise(marks)):
        return Verdict(None, None, f"Too few checkpoints lie around copying. {onsets}", result)
    before, during, after = (1000 * (loss[a] - loss[b]) / (b - a) for a, b in pairwise(marks))
    detail = (
        f"The fall of the answer loss for each 1,000 steps, from step {marks[1]:,} to {copy:,}. It "
        f"is {before:z.2f} from the onset of structure until then, and {after:z.2f} afterwards."
    )
    holds = during > 0 and during >= 2 * max(before, after)
    return Verdict(holds, during, detail, result, what="nats lost per 1,000 steps")


def _copy_then_commute(context: ReportContext) -> Verdict:
    return _ordered(context, "commute", ("copy", "commute"))


def _after_copying(context: ReportContext) -> Verdict:
    return _ordered(context, "elimination", ("commute", "elimination"), ("commute", "demotion"))


def _together(context: ReportContext) -> Verdict:
    result = _unstaged(context, *map(open_run, context.request.others))
    each = "; ".join(f"{r.name}: {_listed(r, 'elimination', 'demotion')}" for r in result.runs)
    lags = [run.lag for run in result.runs if run.lag is not None]
    worst = max(lags) if len(lags) == len(result.runs) else None
    detail = f"The later onset over the earlier, in the run where that is largest. {each}."
    if worst is not None and any(run.skills["demotion"].after is None for run in result.runs):
        return Verdict(None, None, f"No checkpoint comes before the onsets. {each}.", result)
    holds = worst is not None and worst <= 1.5
    return Verdict(holds, worst, detail, result, what="ratio of their onsets' steps")


def _associate_last(context: ReportContext) -> Verdict:
    return _ordered(context, "associate", *((skill, "associate") for skill in _SEVEN))


def _across_seeds(context: ReportContext) -> Verdict:
    others = [open_run(other) for other in context.request.others]
    if len({run.config.seed for run in (context.loaded.its_run(), *others)}) < 2:
        raise Untestable("This needs runs with other seeds: name them with --others.")
    result = _unstaged(context, *others)
    ordered = [in_order(run, *_ORDER) for run in result.runs]
    holds = False if False in ordered else None if None in ordered else True
    each = "; ".join(f"{run.name}: {_listed(run, *_SEVEN)}" for run in result.runs)
    detail = f"The share of the {len(ordered)} runs in that order. {each}.{_tied(holds)}"
    share = ordered.count(True) / len(ordered)
    return Verdict(holds, share, detail, result, what="share of runs in that order")


CLAIMS = (
    Claim(
        "skills",
        _all_arrive,
        "Training brings the behaviour of each of the seven skills, by whatever circuit.",
        "7",
        f"each of {', '.join(_SEVEN)} has an onset",
        revised=_CLOSURE,
        cost=22,
    ),
    Claim(
        "order-closure",
        _structure_first,
        "Structural tokens come first, then closure, and only then copying.",
        "first, second and fourth",
        "the onsets of structure, closure and copy come in that order",
        revised=_CLOSURE,
    ),
    Claim(
        "order-promotion",
        _promotion_early,
        "Query promotion comes before copying, and answers half of the identity queries.",
        "about 0.5",
        "before the onset of copy, promotion has its onset and the best accuracy on identity is "
        "from 0.40 to 0.60",
        revised="it held too where identity queries were solved, which raises promotion by itself",
    ),
    Claim(
        "copy-drop",
        _copy_drop,
        "Copying arrives with a sharp drop in the loss.",
        "a sharp drop",
        "over the onset of copy, the answer loss falls at least twice as fast as it does between "
        "the onset of structure and then, and as it does afterwards",
        revised="it began at the onset of closure",
    ),
    Claim(
        "order-commute",
        _copy_then_commute,
        "Verbatim copying comes before commutative copying.",
        "fourth and fifth",
        "the onset of copy is before that of commute",
    ),
    Claim(
        "order-elimination",
        _after_copying,
        "Elimination and identity demotion come after copying.",
        "sixth and seventh",
        "both onsets are after that of commute",
    ),
    Claim(
        "together",
        _together,
        "Elimination and identity demotion arrive together.",
        "at the same time",
        "in every run given, the later onset is at most 1.5 times the earlier one's step",
        takes=("others",),
    ),
    Claim(
        "order-associate",
        _associate_last,
        "Accuracy on the associate set comes last.",
        "last, and in part",
        "its onset is after those of all seven skills",
    ),
    Claim(
        "seeds",
        _across_seeds,
        "Skills arrive in that order whatever the seed.",
        "similar across seeds",
        "every run has onsets of structure, closure, copy, commute, and elimination with demotion, "
        "in that order",
        revised="two skills that arrive together counted as in order",
        takes=("others",),
    ),
)
