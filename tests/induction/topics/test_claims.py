"""Each rule holds where its claim is true, and fails or abstains where it is not."""

import json
import shlex
import shutil

import pytest
from typer.testing import CliRunner

from ialg import measure, open_run
from ialg.runs.weights import load_model, write_tensors
from ialg_tui.cli import app
from tests.induction.models import planted_run, write_pretrained

TIMING = ["co-occurrence", "co-occurrence-3-layers", "one-layer"]
TIMING += ["co-perturbation", "co-perturbation-1-layer"]
HEADS = ["induction-head", "ablation", "ablation-held", "mechanism"]
LONG = {"max_position_embeddings": 512}


def report(run, only, step=None, size=0.1, **options):
    found = measure("report", run, step, only=only, size=size, **options).findings
    return {finding.id: finding for finding in found}


def verdicts(*args, **options):
    return [finding.holds for finding in report(*args, **options).values()]


def with_curves(name, path, change):
    """A copy of a shipped run, after `change` has had each measured row of its metrics."""
    file = shutil.copytree(open_run(name).path, path) / "metrics.jsonl"
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    rows = [row | change(row) if "icl_score" in row else row for row in rows]
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def test_arguments_1_2_3_and_5_hold_on_the_shipped_run():
    assert verdicts("induction", TIMING + HEADS) == [True] * 9


def test_argument_4_is_untested_where_a_literal_lookup_solves_every_set():
    (finding,) = report("induction", ["generality"]).values()
    assert finding.holds is None and "noisy 1.00; lookup 1.00" in finding.detail


def test_no_argument_holds_before_training():
    assert verdicts("induction", [*TIMING, *HEADS, "continuity"], step=0) == [False] * 10


def test_one_layer_has_no_induction_head_unless_its_keys_are_smeared():
    assert verdicts("induction-1l", ["co-occurrence", *HEADS]) == [None, False, None, False, False]
    smeared = report("induction-1l-smeared", ["co-occurrence", "induction-head", "mechanism"])
    assert [finding.holds for finding in smeared.values()] == [True, True, None]


def test_a_score_that_falls_evenly_is_no_phase_change(tmp_path):
    run = with_curves("induction", tmp_path / "even", lambda row: {"icl_score": -row["step"] / 300})
    assert verdicts(run, ["co-occurrence"]) == [False]


def test_a_sibling_that_contradicts_the_paper_fails_its_row(tmp_path):
    def sudden(row):
        late = row["step"] > 800
        return {"icl_score": -3.0 * late, "prefix_matching": 0.04 + 0.9 * late}

    for name, claim in (("induction-1l", "one-layer"), ("induction-smeared", "co-perturbation")):
        other = with_curves(name, tmp_path / name, sudden)
        assert verdicts("induction", [claim], others=[str(other)]) == [False]


def test_runs_of_another_recipe_are_not_compared(tmp_path):
    (finding,) = report(planted_run(tmp_path / "planted"), ["one-layer"]).values()
    assert finding.holds is None and "model.layers=1" in finding.detail


@pytest.mark.parametrize(("route", "by_keys"), [("K", True), ("Q", False)])
def test_pointer_arithmetic_is_induction_by_another_mechanism(route, by_keys, tmp_path):
    found = report(planted_run(tmp_path / "planted", route), HEADS)
    assert found["induction-head"].holds and found["ablation"].holds
    assert found["mechanism"].holds is by_keys
    assert f"from 0.2 into its {route}" in found["mechanism"].detail


@pytest.mark.parametrize("factor", [-1, 0.002])
def test_a_head_that_matches_and_hardly_copies_is_no_induction_head(factor, tmp_path):
    run = planted_run(tmp_path / "planted")
    weights = load_model(run).state_dict()
    weights["unembed.weight"] *= factor
    write_tensors(run.checkpoint(10), weights)
    (finding,) = report(run, ["induction-head"]).values()
    assert finding.measured > 0.9 and finding.holds is False


def test_continuity_needs_induction_heads_in_a_model_that_is_at_hand(tmp_path):
    (absent,) = report("induction", ["continuity"], pretrained=["someone/absent"]).values()
    assert absent.holds is None and "ialg heads --model someone/absent" in absent.detail
    random = write_pretrained(tmp_path, max_position_embeddings=512)
    assert verdicts("induction", ["continuity"], pretrained=[random]) == [False]


def test_a_random_pretrained_model_shows_no_claim(tmp_path):
    folder = write_pretrained(tmp_path, num_attention_heads=16, num_hidden_layers=2, **LONG)
    found = measure("report", model=folder, size=0.1).findings
    assert [finding.holds for finding in found] == [False] * 8


def test_a_rows_command_gives_its_figure_again():
    finding = report("induction", ["ablation"])["ablation"]
    words = [*shlex.split(finding.commands[0])[1:], "--json"]
    again = json.loads(CliRunner().invoke(app, words).stdout)
    assert again["induction"]["removed"] == finding.measured


def test_the_algebras_planted_copier_matches_facts_and_not_random_tokens(planted):
    only = ["induction-on-facts", "induction-on-random-tokens"]
    found = report(planted, only, size=1)  # the copying effect's interval needs the pairs
    assert [finding.holds for finding in found.values()] == [True, False]
    detail = found["induction-on-facts"].detail
    assert all(words in detail for words in ("that 1.1 loses", "0.0 into K", "0.2 into K"))
    assert verdicts(planted, only, step=0) == [False, False]
