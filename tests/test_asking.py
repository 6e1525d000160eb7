import copy
import json

import numpy as np
import pytest
import torch

import ialg
from ialg import InputError, ablate, evaluate, measure
from ialg.results import to_json
from tests.pretrained.folders import write_model

BATCH = ialg.sample("copy", n=32, facts=6)
ROWS = [
    {"base": "ab=c,ab=", "source": "ab=d,ab=", "answer": "c", "source_answer": "d"},
    {"base": "12=3,11=2,12=", "source": "12=4,11=2,12=", "answer": 3, "source_answer": 4},
    {"base": "56=7,56=", "source": "56=8,56=", "answer": 7, "source_answer": 8},
]


@pytest.fixture
def model(tiny_run):
    return ialg.load(tiny_run)


def test_interventions_may_come_alone_or_from_a_generator(model):
    listed = evaluate(model, BATCH, [ablate("0.1")]).probabilities
    assert not np.allclose(listed, evaluate(model, BATCH).probabilities)
    for given in (ablate("0.1"), (ablate(head) for head in ["0.1"])):
        assert (evaluate(model, BATCH, given).probabilities == listed).all()


def test_reversed_slices_and_numpys_numbers_work(model):
    backward = evaluate(model, BATCH[::-1]).probabilities
    assert backward[::-1] == pytest.approx(evaluate(model, BATCH).probabilities, abs=1e-6)
    assert measure("eval", model, n=np.int64(8), dist="copy").results[0].n == 8
    assert len(ialg.sample("copy", n=np.int64(8), facts=np.int32(5), seed=np.int64(1))) == 8
    pushed = evaluate(model, BATCH, ialg.steer("logits", 99 * np.eye(19)[7]))
    assert set(pushed.predictions) == {7}


def test_pairs_of_mixed_lengths_keep_their_order_and_give_their_logits(model):
    found = evaluate(model, ialg.pairs(ROWS), metric="logit-diff")
    logits = torch.cat([model("," + row["base"])[:, -1] for row in ROWS])
    assert found.logits == pytest.approx(logits.numpy(), abs=1e-5)
    assert found.values[1] == pytest.approx(float(logits[1, 3] - logits[1, 4]), abs=1e-5)
    swapped = evaluate(model, ialg.pairs(ROWS), ialg.patch("resid.0@:"))
    assert swapped.logits[1] == pytest.approx(model(",12=4,11=2,12=")[0, -1].numpy(), abs=1e-5)


def test_a_loaded_model_gives_the_commands_result_and_its_line(model, tiny_run):
    by_name = measure("patch", tiny_run, pairs="copy", n=8, seed=2)
    loaded = measure("patch", model, pairs=ialg.pairs("copy", n=8, seed=2))
    assert to_json(loaded) == to_json(by_name) and "--seed 2" in loaded.measured_on.command


def test_rows_a_file_and_two_batches_are_the_same_pairs(model, tmp_path):
    (file := tmp_path / "mine.jsonl").write_text("\n".join(map(json.dumps, ROWS[::2])))
    base, source = ialg.parse("ab=c,ab=c\n56=7,56=7"), ialg.parse("ab=d,ab=d\n56=8,56=8")
    ways = {"pairs": file}, {"pairs": ROWS[::2]}, {"batch": base, "source": source}
    first, *others = (measure("patch", model, **way) for way in ways)
    assert all(other.effects == first.effects for other in others)
    assert "Python" in others[0].measured_on.command


def test_a_function_of_the_logits_is_a_metric(model):
    def own(logits, given):
        return logits.softmax(1).gather(1, given.answers[:, None])[:, 0]

    options = {"pairs": "copy", "n": 8, "method": "attribution"}
    found, named = (measure("patch", model, metric=m, **options) for m in (own, "probability"))
    assert found.metric == "own" and found.effects == named.effects
    assert evaluate(model, BATCH, metric=lambda logits: logits[:, 2]).score.value == pytest.approx(
        float(model(BATCH)[:, -1, 2].mean()), abs=1e-5
    )


def test_measure_takes_a_batch_and_interventions(model):
    under = [ablate("0.0@2:9", "mean")]
    (found,) = measure("eval", model, batch=BATCH, interventions=under, metric="loss").results
    assert found.score.value == evaluate(model, BATCH, under, metric="loss").score
    assert found.score.change.value != 0


def test_edited_weights_are_measured_and_spoil_no_other_copy(model, tiny_run):
    def loss(model):
        return measure("eval", model, dist="copy", n=8, metric="loss").results[0].score.value

    before, twin = loss(model), copy.deepcopy(model)
    model.blocks[1].attn.out.weight.zero_()
    zeroed = measure("eval", twin, dist="copy", n=8, metric="loss", ablate=["attn.1"], mode="zero")
    assert loss(model).value == pytest.approx(zeroed.results[0].score.value.value, abs=1e-5)
    assert loss(model) != before == loss(twin) == loss(tiny_run) == loss(ialg.load(tiny_run))
    assert "Python" in measure("eval", model, n=8).measured_on.command
    with pytest.raises(InputError, match="changed after loading"):
        measure("eval-history", model)


@pytest.mark.parametrize("layout", ["llama", "qwen3"])
def test_a_pretrained_folder_loads_and_is_measured_as_it_stands(layout, tmp_path):
    folder = write_model(tmp_path / "model", layout)
    model, options = ialg.load(folder), {"dist": "repeat", "n": 4, "facts": 16, "metric": "loss"}
    wanted = measure("eval", model=folder, **options).results[0].score
    assert measure("eval", model, **options).results[0].score == wanted
    with torch.no_grad():
        next(model.parameters()).mul_(2)
    assert measure("eval", model, **options).results[0].score != wanted
    assert measure("eval", model=folder, **options).results[0].score == wanted
    with pytest.raises(InputError, match="another task's tokens"):
        evaluate(model, BATCH)


def test_a_torch_hook_is_never_passed_over(model):
    with model.blocks[1].mlp.register_forward_hook(lambda *_: None):
        for ask in (lambda: evaluate(model, BATCH), lambda: measure("eval", model)):
            with pytest.raises(InputError, match=r"hook on blocks\.1\.mlp"):
                ask()
    assert evaluate(model, BATCH).n == 32


def test_a_rewritten_table_is_read_again(model, tmp_path):
    def shown(table):
        (file := tmp_path / "mine.csv").write_text(table)
        found = measure("eval", model, dist="copy", n=8, structures=[file], show="all", mix=0)
        return max(len(set(example.text) - set(",=")) for example in found.results[0].examples)

    assert shown("0,1,2\n1,2,0\n2,0,1") == 3
    assert shown("0,1,2,3\n1,2,3,0\n2,3,0,1\n3,0,1,2") == 4


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: evaluate(m, BATCH, ["3.4"]), "not an intervention"),
        (lambda m: evaluate(m, BATCH.tokens), "not a ndarray"),
        (lambda m: evaluate("demo", BATCH), "not a str"),
        (lambda m: evaluate(m, BATCH[:0]), "empty"),
        (lambda m: evaluate(m, BATCH, ialg.patch("0.0")), "needs a source"),
        (lambda m: evaluate(m, BATCH, metric="logit-diff"), "needs pairs"),
        (lambda m: evaluate(m, BATCH, metric=lambda x: x), "one number for each"),
        (lambda m: evaluate(m.double(), BATCH), "float32"),
        (lambda m: evaluate(m, BATCH, ablate("0.0@sme")), "Did you mean 'same'"),
        (lambda m: ablate(1.10), "would be head 1.1"),
        (lambda m: ialg.swap("attn.0", np.ones((16, 2))), "orthonormal"),
        (lambda m: ialg.steer("attn.0", [np.nan] * 16), "not finite"),
        (lambda m: measure("lengths", m, batch=BATCH), "takes no batch"),
        (lambda m: measure("eval", m, batch=BATCH, n=8), "-n says how to draw"),
        (lambda m: measure("patch", m, pairs=ialg.pairs("copy", n=8), n=9), "both"),
        (lambda m: measure("patch", m, pairs=[{"base": "ab="}]), "Line 1 of the rows"),
        (lambda m: measure("patch", m, pairs=ROWS, seed=1), "--seed draws nothing"),
        (lambda m: measure("eval", m, mode="mean"), "none is ablated"),
    ],
)
def test_bad_input_names_its_cause(model, ask, message):
    with pytest.raises(InputError, match=message):
        ask(model)


def test_a_data_frame_gives_the_same_pairs_as_its_rows():
    frame = pytest.importorskip("pandas").DataFrame(ROWS)
    assert ialg.pairs(frame).records == ialg.pairs(ROWS).records
