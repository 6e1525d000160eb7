import pytest
import torch

from ialg import InputError, measure
from ialg.algebra.sampler import draw
from ialg.algebra.text import format_facts
from ialg.opening import open_model
from ialg.probes.accuracy import Eval
from ialg.probes.sets import questions
from ialg.results import to_json
from ialg.runs.weights import load_model


def write(path, *lines):
    path.write_text("\n".join(lines))
    return path


def test_eval_scores_every_mechanism_as_a_plain_forward_pass_does(tiny_run):
    results, module = measure("eval", tiny_run, n=100).results, load_model(tiny_run)
    assert tuple(result.name for result in results) == tiny_run.task.mechanisms
    for result in results:
        batch = draw(result.name, 100, 8, 0).batch
        said = module(torch.tensor(batch.tokens).long())[:, -1].argmax(1).numpy()
        assert result.accuracy == (said == batch.answers).mean()
        assert (result.n, result.chance) == (100, pytest.approx(batch.chance.mean()))


def test_the_samplers_options_give_the_samplers_sequences(tiny_run):
    options = {"pure": True, "mix": 0, "structures": ["C4", "Q8"]}
    found = measure("eval", tiny_run, dist="copy", n=5, facts=6, seed=3, show="all", **options)
    expected = format_facts(draw("copy", 5, 6, 3, **options).facts)
    assert [example.text for example in found.results[0].examples] == expected


@pytest.mark.parametrize("mode", ["resample", "mean"])
def test_a_file_gives_the_result_of_the_set_that_it_holds(planted, tmp_path, mode):
    file = write(tmp_path / "set.txt", *format_facts(draw("copy", 64, 4, 0).facts))
    options = {"ablate": ["0.0"], "mode": mode}
    (read,) = measure("eval", planted, file=file, **options).results
    (drawn,) = measure("eval", planted, dist="copy", n=64, **options).results
    assert read.intact == 1 and drawn.low <= read.accuracy <= drawn.high


def test_mixed_lengths_pool_and_a_missing_answer_gets_a_prediction(planted, tmp_path):
    file = write(tmp_path / "mixed.txt", "12=3,12=3", "# note", "xy=z,yy=x,xy=?", "45=6,55=4,45=4")
    found = measure("eval", planted, file=file)
    (result,) = found.results
    assert (result.n, result.accuracy) == (2, 0.5)
    assert [(e.line, e.answer, e.prediction) for e in result.examples] == [(3, None, "z")]
    assert "1 of the sequences have no answer" in found.notes[0]
    (wrong,) = measure("eval", planted, file=file, show="wrong").results[0].examples
    assert (wrong.line, wrong.answer, wrong.prediction) == (4, "4", "6")


def test_a_file_without_answers_has_no_accuracy(planted, tmp_path):
    found = to_json(
        measure("eval", planted, file=write(tmp_path / "q", "12=3,12="), ablate=["0.1"])
    )
    assert [found["results"][0][key] for key in ("n", "accuracy", "change")] == [0, None, None]


@pytest.mark.parametrize("mode", ["resample", "mean"])
def test_ablation_bites_where_sequences_are_alone_or_alike(planted, tmp_path, mode):
    file = write(tmp_path / "alike.txt", "12=3,12=3", *["45=6,55=4,45=6"] * 20)
    options = {"ablate": ["1.1"], "mode": mode, "show": "all"}
    found = measure("eval", planted, file=file, **options)
    assert found.results[0].intact == 1 and found.results[0].accuracy < 0.3
    assert "training distribution" in found.notes[0]
    (alone,) = measure("eval", planted, dist="copy", n=1, **options).results
    assert alone.n == 1 and alone.intact == 1 and alone.examples[0].probability < 0.5


def test_a_mechanism_without_such_sequences_is_left_out_with_its_reason(tiny_run):
    found = measure("eval", tiny_run, facts=3, n=8)
    assert [result.name for result in found.results] == ["copy", "commute", "identity", "cancel"]
    assert "associate sequences need at least 4 facts" in found.notes[0]
    with pytest.raises(InputError, match="at least 4 facts"):
        measure("eval", tiny_run, facts=3, dist="associate")


def test_a_length_past_what_this_checkpoint_trained_on_is_flagged(tiny_run):
    def notes(step, facts):
        return " ".join(measure("eval", tiny_run, step, dist="copy", n=2, facts=facts).notes)

    assert notes(40, 10) == notes(0, 8) == ""
    assert "11 facts is past the 10" in notes(40, 11)
    assert "10 facts is past the 8" in notes(0, 10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ablate": ["2.0"]}, "no head 2.0"),
        ({"ablate": ["head"]}, "not a part of a model"),
        ({"dist": "cancle"}, "Did you mean 'cancel'"),
        ({"n": 10**9}, "n: expected int <= 1000000"),
        ({"n": 10**6, "facts": 2000}, "tokens in a set"),
        ({"file": "absent.txt"}, "Cannot read absent.txt"),
        ({"file": "absent.txt", "dist": "copy"}, "--dist says how to draw"),
        ({"show": "broken"}, "Nothing is ablated"),
        ({"patch": "closure"}, "no saved subspace"),
    ],
)
def test_a_bad_request_names_its_cause(run, options, message):
    with pytest.raises(InputError, match=message):
        measure("eval", run, **options)


def test_the_mean_that_ablates_a_small_set_is_of_other_sequences(tiny_run):
    loaded = open_model(tiny_run)
    assert len(questions(loaded, Eval(n=16, mode="mean"), "copy").others) == 64
    assert questions(loaded, Eval(n=16), "copy").others is None


def test_an_ablation_that_a_patch_would_undo_is_refused(tiny_run):
    with pytest.raises(InputError, match=r"would undo --ablate at 1\.0"):
        measure("eval", tiny_run, pairs="copy", ablate=["1.0"], patched=["1.0@:"])
    assert measure("eval", tiny_run, pairs="copy", n=8, ablate=["1.0"], patched=["1.0@-1"])


def test_a_metric_through_training_is_that_of_each_checkpoint(tiny_run):
    options = {"pairs": "copy", "metric": "logit-diff", "ablate": ["0.1"], "n": 8}
    history = measure("eval-history", tiny_run, checkpoints=3, **options)
    wanted = [measure("eval", tiny_run, step, **options).results[0].score for step in history.steps]
    assert list(history.curves[0].scores) == wanted
    chart = history.view().panels[0]
    assert chart.y_label == "logit-diff"
    assert chart.series[1].y == tuple(score.value.value for score in wanted)
