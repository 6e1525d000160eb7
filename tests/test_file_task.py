import shutil
from pathlib import Path

import numpy as np
import pytest

import ialg
from ialg.errors import InputError
from ialg.tasks import make_task
from ialg.training.recipes import make_config

CONFIG = """
steps = 80
batch_tokens = 400
task = { name = "files", train = "train.txt", tests = { unseen = "test.txt", odd = "odd.txt" } }
model = { layers = 1, heads = 2, width = 16, mlp_width = 0 }
optimiser = { matrix_rate = 0.03, embedding_rate = 0.03 }
tracking = { checkpoints = 10, sequences = 200 }
machine = { device = "cpu", precision = "float32", compile = false }
"""


def lines(seed, n):
    """A colour, some digits, and then the colour again."""
    rng = np.random.default_rng(seed)
    colours = rng.choice(["red", "green", "blå"], n)
    digits = (map(str, rng.integers(10, size=rng.integers(1, 5))) for _ in range(n))
    return [" ".join([c, *ds, "?", c]) for c, ds in zip(colours, digits, strict=True)]


TRAIN, TEST = lines(0, 400), lines(1, 90)


def write(folder, train=TRAIN, test=TEST):
    folder.mkdir(exist_ok=True)
    for name, its in (("train", train), ("test", test), ("odd", ["red 1 ? mauve"])):
        (folder / f"{name}.txt").write_text("\n".join(its) + "\n", "utf-8")
    (folder / "mine.toml").write_text(CONFIG)
    return folder / "mine.toml"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its files are gone."""
    folder = tmp_path_factory.mktemp("files")
    trained = ialg.train(config=write(folder / "data"), out=folder / "run")
    shutil.rmtree(folder / "data")
    return ialg.open_run(trained.path)


def test_each_test_file_is_a_curve_and_a_bar_with_all_its_lines(run):
    assert (run.metrics().at("unseen", 80), run.metrics().at("odd", 80)) == (1, 0)
    unseen, odd = ialg.measure("eval", run, ablate=["0.0", "0.1"]).results
    assert (unseen.name, unseen.n, unseen.intact, odd.n) == ("unseen", 90, 1, 1)
    assert unseen.accuracy < 0.5


def test_an_ablation_shows_on_a_file_whose_lines_all_have_one_answer(tmp_path):
    reds = [line for line in lines(2, 900) if line.startswith("red") and line.count(" ") == 5]
    run = ialg.train(config=write(tmp_path, test=reds), out=tmp_path / "run")
    (found,) = ialg.measure("eval", run, dist="unseen", ablate=["0.0", "0.1"]).results
    assert found.intact == 1
    assert found.low < 1 / 3 < found.high


def test_the_vocabulary_is_found_and_sizes_the_model(run):
    assert run.task.vocabulary == (*"0123456789?", "blå", "red", "green", "mauve")
    assert run.config.model.vocabulary == 15


def test_lines_that_training_has_too_are_counted(run):
    shared = sum(line in TRAIN for line in TEST)
    assert 0 < shared < 90
    assert f"{shared} of the 90 lines of unseen also occur in the training file." in run.task.notes
    assert "1 of the 1 lines of odd have a token that training never shows." in run.task.notes


def test_a_fork_needs_no_files_either(run, tmp_path):
    from ialg.training.forking import fork_config
    from ialg.training.loop import train

    fork = train(fork_config(run, 80, [], 10), tmp_path / "fork")
    shutil.copytree(fork.path, tmp_path / "elsewhere")
    assert ialg.measure("eval", tmp_path / "elsewhere", dist="unseen").results[0].accuracy == 1


def test_a_fork_that_names_other_files_trains_on_them(run, tmp_path):
    write(tmp_path, train=[f"{line.rpartition(' ')[0]} red" for line in TRAIN])
    tests = f"unseen='{tmp_path / 'test.txt'}', odd='{tmp_path / 'odd.txt'}'"
    settings = [f"task.train={tmp_path / 'train.txt'}", f"task.tests={{{tests}}}"]
    fork = ialg.fork(run, out=tmp_path / "fork", settings=settings, steps=60)
    reds = np.mean([line.endswith("red") for line in TEST])
    assert ialg.measure("eval", fork, dist="unseen").results[0].accuracy == pytest.approx(reds)
    write(tmp_path, train=[*TRAIN, "pink 1 ? pink"])
    for parent in (run, fork):  # the second has these very paths, from before the file changed
        with pytest.raises(InputError, match="other tokens"):
            ialg.fork(parent, out=tmp_path / "pink", settings=settings)


def test_a_batch_holds_whole_lines_and_scores_no_padding(run):
    batch = run.task.train_batch(np.random.default_rng(0), {}, 50, 6)
    for tokens, scored, answer in zip(batch.tokens, batch.scored, batch.answer_positions):  # noqa: B905
        words = [run.task.vocabulary[token] for token in tokens[: scored.sum() + 1]]
        assert " ".join(words) in TRAIN
        assert np.flatnonzero(answer).tolist() == [len(words) - 2]


def digest(folder):
    return make_config(file=folder / "mine.toml").task["digest"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" ", "\t").replace("\n", " \n\n"),
        lambda text: text.replace(" ", "\u00a0 ").rstrip(),
        lambda text: text.replace("å", "a\u030a"),
        lambda text: "\n".join(sorted(text.splitlines())),
    ],
)
def test_a_file_reads_alike_however_it_is_saved_or_ordered(tmp_path, saved):
    clean = digest(write(tmp_path).parent)
    for file in tmp_path.glob("*.txt"):
        file.write_bytes(saved(file.read_text("utf-8")).encode())
    assert digest(tmp_path) == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no sequences"),
        (b"a b\na,b,c\n", "line 2: 'a,b,c' is a single token"),
        ("a b\n".encode("utf-16"), "UTF-8"),
        ("a b\n".encode("utf-16-le"), "UTF-8"),
        (b"a b\n" + b"a " * 100_000, "line 2: 100,000 tokens are past the limit"),
    ],
    ids=["empty", "commas", "utf-16", "utf-16-le", "long"],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, content, message):
    config = write(tmp_path)
    (tmp_path / "test.txt").write_bytes(content)
    with pytest.raises(InputError, match=f"test.txt.*{message}"):
        make_config(file=config)


def test_a_runs_config_refuses_files_that_have_changed(tmp_path):
    table = make_config(file=write(tmp_path)).task
    write(tmp_path, train=TRAIN[1:])
    with pytest.raises(InputError, match="have changed"):
        len(make_task(table).vocabulary)


def test_settings_alone_can_name_the_files(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path).parent)
    settings = ["task.name=files", "task.train=train.txt", "task.tests.unseen=test.txt"]
    for preset, layers in ((None, 3), ("quick", 4)):
        config = make_config(preset, settings=settings)
        assert (config.model.layers, [s.lengths for s in config.stages]) == (layers, [(6,)])
        assert config.task["train"] == str(Path("train.txt").absolute())
