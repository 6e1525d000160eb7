import json
import shutil
from itertools import pairwise

import numpy as np
import pytest

from ialg import InputError, fork, measure
from ialg.induction.corpus import Corpus
from ialg.induction.task import Induction
from ialg.induction.tracking import SEED
from ialg.training.loop import train
from ialg.training.recipes import make_config

PARTS = [
    "".join(f"Line {i} of part {part}: a naïve café, {i * i}.\n" for i in range(60))
    for part in range(12)
]
SMALL = ["model.width=16", "model.heads=2", "batch_tokens=128", "tracking.sequences=4"]
SMALL += ["task.vocabulary=300", "task.score_length=32", "stages.0.lengths=[32]"]


def write_parts(folder):
    for i, part in enumerate(PARTS):
        (file := folder / f"book {i % 2}" / f"{i}.txt").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(part, "utf-8")
    return folder


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """A run whose text is gone, in another place than where it was trained."""
    home = tmp_path_factory.mktemp("text")
    settings = [f"task.text={write_parts(home / 'books')}", *SMALL]
    run = train(make_config("text", settings=settings, steps=10), home / "run")
    shutil.rmtree(home / "books")
    return run.path.rename(home / "moved")


def test_every_measure_works_without_the_text(moved):
    tracked = measure("phase-change", moved).runs[0].score[-1]
    score = measure("icl", moved, n=4, seed=SEED).score.value
    assert score == pytest.approx(tracked, abs=1e-3) and tracked != 0
    assert "".join(measure("attention", moved, text="a naïve café").tokens[1:]) == "a naïve café"
    assert measure("heads", moved, score="icl-effect", n=2).scores.shape == (2, 2)
    assert measure("passage", moved, before=0, n=2).kinds[0].share > 0
    assert len(measure("loss-components", moved, n=2).variance) == 2
    assert measure("eval", moved, n=4).results[0].n == 4


@pytest.mark.parametrize("more", [[], ["task.score_length=48"]])
def test_a_fork_goes_on_with_another_text_in_its_parents_tokens(moved, tmp_path, more):
    text = tmp_path / "other.txt"
    text.write_text("".join(f"Row {i} has {3 * i} sheep.\n" for i in range(900)))
    run = fork(moved, out=tmp_path / "fork", settings=[f"task.text={text}", *more], steps=2)
    ours, theirs = ((path / "task/tokenizer.json").read_bytes() for path in (run.path, moved))
    assert ours == theirs
    assert "sheep" in (run.path / "task/held-out.json").read_text("utf-8")
    assert "other.txt" in measure("icl", run, n=2).measured_on.sequences
    assert fork(run, out=tmp_path / "again", steps=1).config.task == run.config.task


def test_a_changed_sample_or_tokenizer_is_refused(moved, tmp_path):
    file = shutil.copytree(moved, tmp_path / "copy") / "task/held-out.json"
    file.write_text(file.read_text("utf-8").replace("Line", "line"), "utf-8")
    with pytest.raises(InputError, match="not those that this run started with"):
        measure("icl", tmp_path / "copy")


def test_training_and_held_out_tokens_spell_different_parts_of_the_text(tmp_path):
    table = {"text": str(write_parts(tmp_path)), "vocabulary": 300, "score_length": 32}
    task = Induction(table | Induction(table).resolved())
    corpus, decode = task.source.corpus, task.source.tokenizer.decode
    training = task.train_batch(np.random.default_rng(0), {}, 50, 64).tokens
    held_out = task.held_out(50, 32, 0).tokens
    for tokens, part in ((training, corpus.training), (held_out, corpus.held_out)):
        assert (tokens[:, 0] == 299).all()
        assert all(decode(row[1:].tolist()).strip("\ufffd").encode() in part for row in tokens)
    assert "NOTICE.txt" not in task.kept_files()


def test_a_training_sequence_is_the_most_repetitive_of_its_candidates(tmp_path):
    table = {"text": str(write_parts(tmp_path)), "vocabulary": 300, "score_length": 32}
    task = Induction(table | Induction(table).resolved())
    drawn = task.train_batch(np.random.default_rng(0), {}, 60, 64).tokens.tolist()
    kept = task.train_batch(np.random.default_rng(0), {"candidates": 3}, 20, 64).tokens.tolist()
    threes = [drawn[first : first + 3] for first in range(0, 60, 3)]
    assert kept == [min(three, key=lambda row: len({*pairwise(row)})) for three in threes]
    assert kept != drawn[::3]


def test_a_folder_reads_alike_wherever_it_is_and_whatever_else_it_holds(tmp_path):
    plain, cluttered = (write_parts(tmp_path / name) for name in ("a", "another place"))
    (cluttered / ".DS_Store").write_text("x")
    (cluttered / "cover.png").write_bytes(b"\x89PNG\0\xff")
    file = cluttered / "book 0/0.txt"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    found = Corpus.read(str(cluttered))
    assert found.data == Corpus.read(str(plain)).data and "12 of the 13 files" in found.about


def test_pythons_own_text_keeps_its_credit_and_holds_no_path_of_its_build():
    files = Induction({"text": "manual", "vocabulary": 300}).kept_files()
    assert b"Python Software Foundation" in files["NOTICE.txt"]
    assert json.loads(files["held-out.json"])["passages"]
    library = Corpus.read("stdlib").data
    assert b"build_time_vars = {" not in library
    assert b"def namedtuple(" in library and b"class OrderedDictTests" not in library
