"""The experiments `circuit` and `circuit-history`, on a planted circuit and on `induction`."""

import json
from itertools import pairwise

import numpy as np
import pytest

import ialg
from ialg import InputError, measure
from ialg.probes.circuits.faithfulness import MIB_SHARES
from ialg.results import to_json

PLANTED = {
    *("embed->0.0.v", "embed->0.2.v", "embed->1.1.v", "1.1->logits"),
    *(f"0.{head}->1.1.{route}" for head in (0, 2) for route in "qk"),
}


def names(found):
    return [str(edge.edge) for edge in found.edges]


def write_pairs(path, rows):
    columns = ("base", "source", "answer", "source_answer")
    path.write_text("".join(json.dumps(dict(zip(columns, row))) + "\n" for row in rows))  # noqa: B905
    return str(path)


def every_operand_matters():
    """The other facts share one operand with the query, so both must be compared. The source has
    its match in another place, so its attention cannot stand in for the base's.
    """
    rng, rows = np.random.default_rng(0), []
    for i in range(22):
        sides = []
        for a, b, c, d, e, f, g in rng.permutation(list("0123456789abcdef"))[:14].reshape(2, 7):
            facts = [f"{a}{d}={e}", f"{f}{b}={g}"]
            facts.insert((i + len(sides)) % 3, f"{a}{b}={c}")
            sides.append((",".join(facts) + f",{a}{b}=", c))
        rows.append((sides[0][0], sides[1][0], sides[0][1], sides[1][1]))
    return rows


@pytest.fixture
def pairs(tmp_path):
    return write_pairs(tmp_path / "pairs.jsonl", every_operand_matters())


def test_the_planted_circuit_is_found_exactly(planted, pairs):
    found = measure("circuit", planted, pairs=pairs, edges=12, target=0.98, by="roles")
    assert found.method == "exact" and set(names(found)[:8]) == PLANTED
    assert set(found.smallest.members) == PLANTED and found.smallest.edges == 8
    assert found.smallest.value == pytest.approx(1, abs=0.01)
    assert abs(found.edges[7].effect) > 20 * abs(found.edges[8].effect)
    assert found.labels["1.1"] == "same.answer"
    where = {str(e.edge): (e.where.at, e.where.to) for e in found.edges}
    assert where["embed->1.1.v"] == ("same.answer", "query.equals")
    assert where["0.0->1.1.q"] == ("query.equals", "query.equals")


def test_saturated_attention_hides_the_planted_keys_from_plain_attribution(planted, pairs):
    found = measure("circuit", planted, pairs=pairs, method="attribution", only=sorted(PLANTED))
    key = next(edge for edge in found.edges if edge.route == "K")
    assert abs(key.estimate) < 0.05 * abs(key.exact)
    assert found.agreement.median_error > 0.5


def test_pruning_finds_the_planted_circuit_from_gradients_that_miss_part_of_it(planted, pairs):
    options = {"pairs": pairs, "edges": 8, "method": "attribution", "check": 0}
    assert set(names(measure("circuit", planted, faithfulness=False, **options))) != PLANTED
    found = measure("circuit", planted, prune=True, **options)
    assert set(names(found)) == PLANTED and found.faithfulness[0].value > 0.98


def test_the_curve_runs_from_the_source_to_the_base_and_gives_the_areas(planted, pairs):
    found = measure("circuit", planted, pairs=pairs, method="integrated")
    curve = {point.edges: point for point in found.faithfulness}
    assert (curve[0].value, curve[0].random) == (0, 0)
    assert (curve[found.total_edges].value, curve[found.total_edges].random) == (1, 1)
    assert curve[20].value > 0.95 and curve[20].random < 0.3
    distances = [abs(1 - curve[int(share * found.total_edges)].value) for share in MIB_SHARES]
    assert found.cmd == pytest.approx(np.trapezoid(distances, MIB_SHARES))
    assert "faithfulness on 11, of circuits chosen on the others" in str(found.measured_on)


def test_faithfulness_is_on_pairs_that_did_not_choose_the_edges(planted):
    options = {"pairs": "copy-renamed", "n": 8}
    found = measure("circuit", planted, edges=5, **options)
    (point,) = (point for point in found.faithfulness if point.edges == 5)
    other = ialg.open_run(planted).task.pairs("copy-renamed", 8, 4, 1)
    model, rows = ialg.load(planted), np.arange(8)

    def logit_diff(*interventions):
        from ialg.probes.engine.native import Native
        from ialg.probes.engine.running import chunks

        (chunk,) = chunks(Native(model), other.base.tokens, paired=other.source.tokens)
        logits = next(chunk.logits([interventions]))
        return float((logits[rows, other.base.answers] - logits[rows, other.source.answers]).mean())

    empty = logit_diff(ialg.keep([], "patch"))
    kept = logit_diff(ialg.keep(names(found), "patch"))
    assert point.value == pytest.approx((kept - empty) / (logit_diff() - empty), abs=1e-4)
    (alone,) = measure("circuit", planted, only=names(found), **options).faithfulness
    assert alone == point


def test_a_saved_circuit_can_be_kept_and_tested(planted, pairs, tmp_path):
    saved = tmp_path / "circuit.json"
    saved.write_text(json.dumps(to_json(measure("circuit", planted, pairs=pairs, target=0.98))))
    assert set(names(measure("circuit", planted, pairs=pairs, only=[str(saved)]))) == PLANTED
    less = sorted(PLANTED - {"embed->1.1.v"})
    kept, broken = (
        measure("eval", planted, dist="copy", n=64, keep=keep).results[0].accuracy
        for keep in ([str(saved)], less)
    )
    assert kept == 1 and broken < 0.3


def test_the_order_of_a_files_pairs_changes_nothing(planted, pairs, tmp_path):
    turned = write_pairs(tmp_path / "turned.jsonl", every_operand_matters()[::-1])
    one, other = (measure("circuit", planted, pairs=p, edges=8) for p in (pairs, turned))
    assert (one.edges, one.faithfulness) == (other.edges, other.faithfulness)


def test_pairs_of_several_lengths_give_the_mean_of_their_effects(planted, tmp_path):
    rows = [("12=3,12=", "12=4,12=", "3", "4"), ("56=7,89=a,89=", "56=7,89=b,89=", "a", "b")]
    *apart, both = (
        measure(
            "circuit",
            planted,
            pairs=write_pairs(tmp_path / f"{i}.jsonl", some),
            only=["embed->1.1.v"],
            by="positions",
        )
        for i, some in enumerate((rows[:1], rows[1:], rows))
    )
    assert both.edges[0].effect == pytest.approx(np.mean([one.edges[0].effect for one in apart]))
    assert (both.edges[0].where.at, both.edges[0].where.to) == ("-5", "-1")


def test_an_untrained_model_gets_a_warning_and_no_faithfulness_in_its_history(planted, pairs):
    assert "does not clearly differ" in measure("circuit", planted, 0, pairs=pairs).notes[-1]
    history = measure("circuit-history", planted, pairs=pairs, edges=8, target=0.98)
    start, end = history.checkpoints
    assert set(history.edges) == set(history.circuit) == PLANTED
    assert start.faithfulness is None and np.abs(history.strengths(start)).max() < 0.03
    final = measure("circuit", planted, pairs=pairs, edges=8, target=0.98)
    assert end.effects == tuple(edge.effect for edge in final.edges)
    assert end.faithfulness.value == pytest.approx(final.smallest.value)


def test_on_induction_the_previous_token_head_feeds_the_induction_heads_keys():
    found = measure("circuit", "induction", n=8, faithfulness=False)
    between_heads = (e for e in found.edges if e.route and e.sender != "embed")
    edge = next(between_heads)
    assert edge.route == "K"
    assert (found.labels[edge.sender], found.labels[edge.receiver]) == (
        "previous token",
        "induction",
    )
    history = measure("circuit-history", "induction", n=8, only=[str(edge.edge)], checkpoints=3)
    strengths = [history.strengths(point)[0] for point in history.checkpoints]
    assert abs(strengths[0]) < 0.01 and strengths[-1] > 0.1


@pytest.mark.parametrize("name", ["circuit", "circuit-history"])
def test_a_result_arrives_in_parts_and_reproduces(run, name):
    told, parts = [], []

    def progress(done, what):
        told.append(done)

    progress.partial = parts.append
    found = measure(name, run, progress=progress, n=10, facts=4, edges=6)
    assert all(a <= b + 1e-9 for a, b in pairwise([0, *told, 1]))
    assert len(parts) > 2 and all(part.view().panels for part in parts)
    if name == "circuit":
        assert "so far 8 of 10" in str(parts[0].measured_on) and parts[0].method == "integrated"
        assert parts[-1].edges == found.edges
    data, again = json.loads(json.dumps(to_json(found), allow_nan=False)), {}
    exec(data["reproduce"]["python"], again)
    assert to_json(again["result"]) == data


@pytest.mark.parametrize("metric", ["accuracy", "probability", "loss", "kl"])
def test_every_metric_finds_the_planted_copier(planted, metric):
    found = measure("circuit", planted, n=8, metric=metric, edges=2)
    assert set(names(found)) == {"embed->1.1.v", "1.1->logits"}
    assert [found.share(e.effect) for e in found.edges] == pytest.approx([1, 1], abs=0.05)
    assert found.smallest.edges == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "integrated", "metric": "accuracy"}, "no gradient"),
        ({"method": "attribution", "metric": "kl"}, "gradient there is zero"),
        ({"method": "attribution", "integration_steps": 9}, "does not apply"),
        ({"only": ["0.0->logits"], "edges": 3}, "names the edges"),
        ({"only": ["0.9->logits"]}, "There is no 0.9"),
        ({"only": ["nowhere.json"]}, "nowhere.json"),
        ({"faithfulness": False, "target": 0.5}, "needs faithfulness"),
        ({"check": 30}, "edges that are listed"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(tiny_run, options, cause):
    with pytest.raises(InputError, match=cause):
        measure("circuit", tiny_run, **options)
