import numpy as np
import pytest

from ialg import InputError, measure
from ialg.induction.corpus import Corpus
from ialg.induction.sources import BYTES
from ialg.induction.task import Induction
from ialg.training.loop import train
from ialg.training.recipes import make_config

TEXT = "".join(f"Line {i}: a naïve café, {i * i}.\n" for i in range(500))
SMALL = ["model.width=16", "model.heads=2", "batch_tokens=128", "tracking.sequences=4"]


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "my text.txt"
    path.write_bytes(TEXT.encode())
    return path


def on_text(file):
    return Induction(Induction({"text": str(file)}).resolved())


class Counter:
    """Predicts what has followed the last token, and attends evenly."""

    def __call__(self, tokens, last=False):
        same = np.tril(tokens[:, :, None] == tokens[:, None, :], -1)[..., :-1]
        counts = same @ np.eye(63)[tokens[:, 1:]] + 1e-3
        predicted = np.log(counts / counts.sum(-1, keepdims=True))
        return predicted[:, -1] if last else predicted

    def attention(self, tokens, pattern):
        targets = pattern(tokens).sum(2)
        return np.array([[0, (targets / np.arange(1, 65))[targets > 0].mean()]])


def test_the_tracker_credits_a_plain_counter_with_induction():
    task = Induction({"jump": 0})
    measured = task.tracker(32)(Counter())
    assert set(measured) == set(task.measures)
    assert measured["repeat"] == measured["noisy"] == measured["lookup"] == 1
    assert measured["icl_score"] == pytest.approx(-np.log(63), abs=0.2)
    for name in ("prefix_matching", "previous_token"):
        assert measured[name] == pytest.approx(task.chance_levels[name], abs=0.01)


def test_typed_symbols_become_their_tokens():
    task = Induction({})
    assert [task.vocabulary[token] for token in task.encode("^a B\n7")] == ["a", "B", "7"]
    with pytest.raises(InputError, match="'!' is not a token"):
        task.encode("ab!")


def test_lessons_and_held_out_sequences_come_from_different_parts_of_a_text(file):
    task, data = on_text(file), TEXT.encode()
    cut = len(data) * 9 // 10
    train_batch = task.train_batch(np.random.default_rng(0), {}, 200, 64).tokens
    for tokens, part in ((train_batch, data[:cut]), (task.held_out(200, 64, 0).tokens, data[cut:])):
        assert tokens.shape == (200, 65) and (tokens[:, 0] == BYTES).all()
        assert all(bytes(row[1:].tolist()) in part for row in tokens)


def test_random_repeats_use_only_bytes_that_the_text_has(file):
    tokens = on_text(file).test_set("repeat", 64, 64, 0).tokens
    assert set(tokens[:, 1:].flat) == set(TEXT.encode())


@pytest.mark.parametrize(
    "saved",
    [TEXT.replace("\n", "\r\n"), TEXT.replace("\n", "\r"), "\ufeff" + TEXT],
    ids=["crlf", "cr", "bom"],
)
def test_line_ends_and_a_byte_order_mark_change_nothing(file, saved):
    file.write_bytes(saved.encode())
    assert Corpus.read(str(file)).data == TEXT.encode()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "too short"),
        (TEXT[:5000].encode(), "at least 10,000 bytes"),
        (TEXT.encode("latin-1"), "line 1: not UTF-8"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        (TEXT.encode("ascii", "ignore").decode().encode("utf-16-le"), "not UTF-8"),
    ],
    ids=["empty", "short", "latin-1", "utf-16", "utf-16 without a mark"],
)
def test_a_file_that_is_no_usable_text_is_refused(file, content, message):
    file.write_bytes(content)
    with pytest.raises(InputError, match=message):
        on_text(file)


def test_an_empty_folder_or_a_missing_file_is_refused(tmp_path):
    for path, message in ((tmp_path, "too short"), (tmp_path / "absent.txt", "There is no text")):
        with pytest.raises(InputError, match=message):
            on_text(path)


def test_a_run_on_a_text_needs_that_text_only_for_its_losses(file, tmp_path):
    config = make_config("induction", settings=[f"task.text={file}", *SMALL], steps=10)
    path = train(config, tmp_path / "run").path
    tracked = measure("phase-change", path).runs[0].score[-1]
    assert measure("icl", path, n=4, seed=7_000_001).score.value == pytest.approx(tracked, abs=1e-4)
    assert measure("attention", path, text="é!").tokens == ("<start>", "\\xc3", "\\xa9", "!")

    file.write_text(TEXT.upper(), "utf-8")
    with pytest.raises(InputError, match="not the text that this run was started on"):
        measure("icl", path)
    file.unlink()
    with pytest.raises(InputError, match="Put it back"):
        measure("icl", path)
    assert measure("heads", path, n=4).scores.shape == (2, 2)
