import json
import re
import shlex
import shutil
from dataclasses import replace

import pytest
import torch
from typer.testing import CliRunner

from ialg.algebra.topics import cancelling
from ialg.experiments import make_request, measure
from ialg.opening import open_model
from ialg.report.checking import claims_for
from ialg.results import to_json
from ialg.task import silent
from ialg_tui.cli import app
from tests.algebra.topics.oracle import WIDTH, Oracle
from tests.probes.test_subspace import Canceller

CLAIMS = claims_for("algebra")
IDS = [claim.id for claim in CLAIMS]
ABOUT_THE_MODEL = [claim.id for claim in CLAIMS if claim.about_learning]


def report(loaded, step=None, progress=silent, **options):
    request = make_request("report", {"size": 0.01, **options})
    return {f["id"]: f for f in to_json(measure(loaded, step, request, progress))["findings"]}


@pytest.fixture(scope="module")
def untrained(plain_run):
    """The report on step 0, and the progress that it showed."""
    shown = []
    return report(plain_run, 0, lambda done, _: shown.append(done), only=IDS), shown


def test_on_step_0_the_claims_about_learning_are_false_and_those_about_data_hold(untrained):
    expected = {claim.id: not claim.about_learning for claim in CLAIMS} | {"seeds": None}
    assert {name: row["holds"] for name, row in untrained[0].items()} == expected


def test_on_step_0_nothing_holds_where_the_heads_start_at_zero(tiny_run, tmp_path):
    rows = report(shutil.copytree(tiny_run.path, tmp_path / "tiny"), 0, only=ABOUT_THE_MODEL)
    assert {row["holds"] for row in rows.values()} == {False, None}
    assert not any(re.search(r"\b(nan|inf)\b", row["detail"]) for row in rows.values())


def test_every_row_has_the_contracts_fields_and_opens_a_view(untrained):
    assert len(set(IDS)) == len(IDS) >= 15
    for row in untrained[0].values():
        assert all(row[field] for field in ("id", "topic", "claim", "paper", "rule", "detail"))
        assert row["what"] or row["measured"] is None, row["id"]
        if row["low"] is not None:
            assert row["low"] <= row["measured"] <= row["high"]
        if row["holds"] is not None:
            assert "step 0" in row["measured_on"] or not row["about_learning"]
            assert make_request(row["experiment"], row["options"]).applies_to("algebra")


def test_each_rows_command_gives_its_figure_again(untrained):
    printed = {}
    for row in untrained[0].values():
        if row["low"] is None:
            continue
        if (command := row["commands"][0]) not in printed:
            done = CliRunner().invoke(app, [*shlex.split(command)[1:], "--json"])
            assert done.exit_code == 0, done.output
            printed[command] = set()
            json.loads(done.stdout, parse_float=lambda x, c=command: printed[c].add(float(x)))
        wanted = ("measured", "low", "high") if row["about_learning"] else ("measured",)
        assert {row[field] for field in wanted} <= printed[command] | {0, 1}, row["id"]


def test_the_claims_about_planted_circuits_hold_and_the_others_fail(oracle):
    planted = "copy commute identity zero-identity copy-head copy-heads copy-commutative"
    planted += " copy-attention copy-specific query-promotion identity-demotion steering-any-layer"
    absent = "holdout cancel groups copy-misled identity-pca steering"
    rows = report(oracle, size=0.1, only=[*planted.split(), *absent.split()])
    assert {name for name, row in rows.items() if row["holds"]} == set(planted.split())
    assert {name for name, row in rows.items() if row["holds"] is False} == set(absent.split())
    assert "1.0, the best head" in rows["copy-head"]["detail"]


def test_a_claim_that_a_run_cannot_test_is_null_and_says_why(tiny_run, make_run):
    rows = report(tiny_run, only=["groups", "order-commute", "together", "seeds"])
    no_identity = make_run("q", 'task.structures=["quasigroup5-1"]')
    rows |= report(make_run("z", "task.withhold_zero=false"), only=["zero-identity"])
    rows |= report(no_identity, only=["identity", "steering", "skills", "non-groups", "cancel"])
    assert rows.pop("cancel")["holds"] is False
    reasons = {
        "groups": "trains on at most 10",
        "order-commute": "changes in stages",
        "together": "changes in stages",
        "seeds": "--others",
        "zero-identity": "trains with identities at symbol 0",
        "identity": "has an identity",
        "steering": "has an identity",
        "skills": "no sequences that test promotion",
        "non-groups": "trains on quasigroups",
    }
    for name, reason in reasons.items():
        assert rows[name]["holds"] is None and reason in rows[name]["detail"]


def test_planted_subspaces_are_found_in_their_layer_and_one_writer_is_not_a_spread(make_run):
    run = make_run("wide", "model.width=160", "model.heads=4", "stages=[{lengths=[8]}]")
    ids = [claim.id for claim in cancelling.CLAIMS]
    rows = report(replace(open_model(run), model=Canceller()), size=0.2, only=ids)
    assert [row["holds"] for row in rows.values()] == [True, True, True, False]
    assert "In layer 1, the last" in rows["closure-subspace"]["detail"]
    assert re.search(r"from 1\.2.* at most (0\.9|1\.0)", rows["subspace-spread"]["detail"])


def test_a_set_that_layers_share_fails_the_papers_claim_and_the_row_says_where_it_is(make_run):
    run = make_run("wide", "model.width=160", "model.heads=4", "stages=[{lengths=[8]}]")
    shared = replace(open_model(run), model=Canceller(early=8))
    (row,) = report(shared, size=0.1, only=["closure-subspace"]).values()
    assert row["holds"] is False and "--all-layers" in row["commands"][1]
    assert re.search(r"patched together, gives (0\.9|1\.0)", row["detail"])


def test_progress_runs_from_0_to_1_and_never_back(untrained):
    shown = [round(done, 9) for done in untrained[1]]
    assert (shown[0], shown[-1]) == (0, 1) and shown == sorted(shown)


def test_a_head_that_promotes_both_operands_to_no_effect_does_not_hold_the_claim(oracle):
    class Outshouted(Oracle):
        """The embedding promotes the operands too, and far harder than the head."""

        def forward(self, tokens, hooks, last):
            operands = 36.0 * torch.nn.functional.one_hot(tokens[:, -3:-1], WIDTH).sum(1)[:, None]
            site = "blocks.0.hook_resid_pre"
            promote = {site: lambda x: hooks.get(site, lambda y: y)(x + operands)}
            return super().forward(tokens, {**hooks, **promote}, last)

    (row,) = report(
        replace(oracle, model=Outshouted()), size=0.1, only=["query-promotion"]
    ).values()
    assert row["holds"] is False and row["measured"] == 0
    assert "+4.00 logits" in row["detail"] and "embed promotes both more" in row["detail"]
