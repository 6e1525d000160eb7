import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import ialg
from ialg.opening import open_model
from ialg.task import silent

PAGE = Path(__file__).parents[1] / "docs/python.md"


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_manuals_examples_run(tiny_run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_run.path, "demo")  # a folder comes before the shipped run of its name
    names, threads = {}, torch.get_num_threads()
    for example in examples(PAGE):
        exec(example, names)
    torch.set_num_threads(threads)
    printed = capsys.readouterr().out
    assert "copy: accuracy" in printed
    assert "ialg heads" in printed
    assert names["mine"].steps()[-1] == 10
    assert names["effects"].shape == names["scores"].shape == (2, 2)
    assert "<svg" in Path("heads.svg").read_text()
    assert "<img" in names["result"]._repr_html_()


def test_the_readers_own_question_has_the_answer_that_the_page_gives(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples(PAGE.parent / "own-question.md"):
        exec(example.replace("range(400)", "range(24)"), names)
    found = names["effects"]
    shares = {e.part: e.effect / (found.source - found.base) for e in found.effects}
    assert shares["resid.2@9"] > 0.99 and 0.15 < shares["resid.3@18"] < 0.3
    heads = ialg.measure("patch", "demo", pairs="mine.jsonl", at="-1").effects
    assert min(heads, key=lambda effect: effect.effect).part == "3.4@-1"
    assert Path("map.pdf").read_bytes().startswith(b"%PDF")


def test_the_algebras_example_runs():
    names = {}
    for example in examples(PAGE.parent / "algebra.md"):
        exec(example, names)
    facts, prior = names["sample"].facts, names["Prior"]("holdout", structures=("dihedral",))
    assert not names["solved"](facts)[:, :2].any()  # a hold-out query has nothing to copy
    assert names["posteriors"](facts, prior)[range(4), facts[:, -1, 2]].min() > 0


def test_the_methods_examples_run(tiny_run, capsys):
    names = {"model": ialg.load(tiny_run), "loaded": open_model(tiny_run), "progress": silent}
    names["batch"] = ialg.sample("copy", n=8, facts=8)
    for example in examples(PAGE.parent / "methods.md"):
        exec(example, names)
    assert "n=8" in capsys.readouterr().out
    assert names["intact"].shape == (8, 19)
    assert not torch.equal(names["intact"], names["ablated"])


def test_the_readmes_example_gives_the_fall_that_its_tour_names(capsys):
    readme = PAGE.parents[1] / "README.md"
    exec(examples(readme)[0], {})
    before, after = re.search(r"copy falls from (\S+) to (\S+)\.", readme.read_text()).groups()
    change = float(capsys.readouterr().out.split()[0])
    assert change == pytest.approx(float(after) - float(before), abs=0.01)


def test_every_public_name_exists_and_is_in_the_manual():
    for name in ialg.__all__:
        assert callable(getattr(ialg, name))
        assert re.search(rf"`(ialg\.)?{name}\b", PAGE.read_text())
    assert not hasattr(ialg, "lode")


def test_sampling_needs_no_torch():
    code = "import ialg, sys; ialg.sample(n=1); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_evaluate_agrees_with_the_hooks_and_never_ignores_one(tiny_run):
    def silence(z, hook):
        z[:, :, 1] = 0

    model, batch = ialg.load(tiny_run), ialg.sample("copy", n=32, facts=6)
    evaluated = ialg.evaluate(model, batch, [ialg.ablate("0.1", "zero")])
    with model.hooks([("blocks.0.attn.hook_z", silence)]):
        expected = model(batch)[:, -1].softmax(-1).numpy()[range(32), batch.answers]
        with pytest.raises(ialg.InputError, match="hook_z"):
            ialg.evaluate(model, batch)
    assert evaluated.probabilities == pytest.approx(expected, abs=1e-5)


def test_a_batch_holds_one_length():
    with pytest.raises(ialg.InputError, match="one length"):
        ialg.parse("ab=c\nab=c,ab=c")


def test_a_step_given_as_text_is_refused(tiny_run):
    with pytest.raises(ialg.InputError, match="A step is a number, and not '40'"):
        ialg.load(tiny_run, "40")
