import numpy as np
import pytest

import ialg
from ialg import InputError, measure
from ialg.probes.engine import incremental


def patterns(run, tokens):
    _, cache = ialg.load(run).run_with_cache(np.array([tokens]))
    return np.stack([cache["pattern", layer][0] for layer in range(2)])


def test_the_matrix_of_any_head_is_the_models_own_and_thumbnails_keep_its_peaks(tiny_run):
    seen = measure("attention", tiny_run, dist="copy", row=3, facts=6, head="1.0", thumbnails=10)
    tokens = [tiny_run.task.vocabulary.index(token) for token in seen.tokens]
    assert tokens == tiny_run.task.test_set("copy", 8, 6, 0).tokens[3].tolist()
    expected = patterns(tiny_run, tokens)
    assert np.allclose(seen.attention, expected[1, 0], atol=1e-6)
    padded = np.pad(expected, ((0, 0), (0, 0), (0, 1), (0, 1)))  # 29 tokens, 3 to a square
    assert np.allclose(seen.thumbnails, padded.reshape(2, -1, 10, 3, 10, 3).max((3, 5)), atol=1e-6)
    grid = seen.view().panels[2]
    assert grid.values[2][:4] == (*seen.attention[2, :3].tolist(), None)


def test_a_typed_sequence_a_file_and_a_pair_keep_the_users_symbols(planted, tmp_path):
    typed = measure("attention", planted, text="xy=z, zz=w, xy=")
    assert "".join(typed.tokens) == ",xy=z,zz=w,xy=" and typed.guesses[0].token == "z"
    assert typed.head == "1.1" and typed.attention[-1].argmax() == 4

    (file := tmp_path / "mine.txt").write_text("ab=c,ab=c\nxy=z,zz=w,xy=z\n")
    from_file = measure("attention", planted, file=str(file), row=1)
    assert from_file.tokens == typed.tokens and np.allclose(from_file.attention, typed.attention)
    ablated = measure("attention", planted, file=str(file), row=1, ablate=["1.1"])
    assert ablated.intact_probabilities is not None and ablated.head == "1.1"

    rows = ["base,source,answer,source_answer", '"xy=z,xy=","xy=w,xy=",z,w']
    (file := tmp_path / "pairs.csv").write_text("\n".join(rows))
    for side, answer in (("base", "z"), ("source", "w")):
        seen = measure("attention", planted, pairs=str(file), side=side)
        assert "".join(seen.tokens) == f",xy={answer},xy=" and seen.guesses[0].token == answer


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": "ab=c,ab=", "dist": "copy"}, "--text gives the sequence"),
        ({"text": "ab=c,ab=", "row": 1}, "--row"),
        ({"side": "source"}, "--pairs"),
        ({"facts": 2000}, "2,048"),
    ],
)
def test_options_that_cannot_apply_are_refused(tiny_run, options, message):
    with pytest.raises(InputError, match=message):
        measure("attention", tiny_run, **options)


@pytest.mark.parametrize("ablate", [[], ["0.1"]])
def test_long_patterns_are_read_in_windows_with_the_same_figures(tiny_run, monkeypatch, ablate):
    def figures():
        asked = {"n": 2, "facts": 12, "ablate": ablate}
        scores = ("previous-token", "prefix-matching", "copying")
        seen = measure("attention", tiny_run, facts=12, thumbnails=7, ablate=ablate)
        found = [measure("heads", tiny_run, score=score, **asked).scores for score in scores]
        return [*found, seen.attention, seen.thumbnails]

    whole, held = figures(), []
    windows = incremental.Incremental.windows

    def watched(*args):
        for window, seen in windows(*args):
            held.append(window.stop - window.start)
            yield window, seen

    monkeypatch.setattr(incremental, "_NUMBERS", 1)
    monkeypatch.setattr(incremental.Incremental, "windows", watched)
    for found, expected in zip(figures(), whole, strict=True):
        assert np.allclose(found, expected, atol=1e-5)
    assert max(held) == 16
