"""The shipped runs give the figures that version 0.1.0 gave."""

import pytest

from ialg import measure

FIGURES = [
    ("heads", "demo", {"score": "copy-effect", "n": 32}, lambda r: r.scores[3][4], 0.53067),
    ("sequence", "demo", {"text": "ab=c,de=f,ab="}, lambda r: r.logits[12], 12.28094),
    ("icl", "induction-smeared", {"n": 32, "ablate": ["0.0"]}, lambda r: r.score.value, -3.45764),
    ("heads", "induction", {"score": "copying", "n": 16}, lambda r: r.scores[1][5], 1.55479),
    ("heads", "induction", {"score": "path-k", "n": 16}, lambda r: r.scores[0][3], 4.68947),
    ("heads", "induction", {"score": "ov-eigenvalues"}, lambda r: r.scores[0][1], 0.04740),
]


@pytest.mark.parametrize(("experiment", "run", "options", "read", "released"), FIGURES)
def test_a_figure_is_the_released_one(experiment, run, options, read, released):
    assert read(measure(experiment, run, **options)) == pytest.approx(released, abs=1e-4)
