from pathlib import Path

import pytest


def test_sampled_sequences_repeat_with_their_seed_and_solve_as_asked(cli):
    words = ("sample", "--dist", "cancel", "--pure", "-n", 7, "--facts", 9, "--seed", 3)
    text = cli(*words).stdout
    assert text == cli(*words).stdout != cli(*words, "--seed", 4).stdout
    assert [line.count("=") for line in text.splitlines()] == [9] * 7
    Path("mine.txt").write_text(text + "xy=z, yx=?\n")
    results = cli.json("solve", "mine.txt")["results"]
    assert [result["solved_by"] for result in results] == [["cancel"]] * 7 + [None]


def test_structures_take_commas_or_repeats(cli):
    text = cli("sample", "--structures", "C3, C4", "--mix", 0, "--facts", 200).stdout
    assert {len(set(line) - set(",=")) for line in text.splitlines()} == {3, 4}
    apart = ("--structures", "C3", "--structures", "C4")
    assert cli("sample", *apart, "--mix", 0, "--facts", 200).stdout == text


def test_coverage_adds_up_and_draws_its_curve(cli):
    words = ("coverage", "--dist", "holdout", "-n", 20, "--facts", 10)
    auc = cli.json(*words)["auc"]
    assert auc["copy"] == auc["commute"] == 0
    total = auc.pop("total")
    assert total == pytest.approx(sum(auc.values()))
    shown = cli(*words).stdout
    assert "share by facts" in shown
    assert f"{total:.3f}" in shown


def test_a_users_table_is_judged_by_the_axioms(cli):
    Path("minus.csv").write_text("*,a,b,c\na,a,c,b\nb,b,a,c\nc,c,b,a\n")
    described = cli.json("structure", "minus.csv")
    assert (described["kind"], described["axioms"]["associative"]) == ("quasigroup", False)
    assert "Q8" in cli("structure").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sample --dist cpy", "Did you mean 'copy'"),
        ("sample -n 99999999999", "1,000,000"),
        ("sample --facts 0", "number of facts"),
        ("sample --mix nan", "mix"),
        ("sample --dist associate --facts 2", "at least 4"),
        ("coverage -n 1000000 --facts 2000", "must be from"),
        ("coverage --save out.doc", ".csv"),
        ("solve missing.txt", "missing.txt"),
        ("solve bad.txt", "Line 2"),
        ("structure C99", "Unknown structure"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(cli, words, message):
    Path("bad.txt").write_text("ab=c\nab=\x1b[2J,\n")
    (line,) = cli.refusal(*words.split()).splitlines()
    assert message in line
    assert line.isprintable()
