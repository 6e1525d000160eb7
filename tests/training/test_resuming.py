"""However a training ends, its run opens, and resumes to what an unbroken one writes."""

import errno
import fcntl
import os
import platform
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ialg.errors import InputError
from ialg.runs.folder import open_run
from ialg.runs.lock import locked
from ialg.runs.weights import load_model
from ialg.training.loop import resume, train
from tests.training.breaks import INTERVENTIONS, after

TINY = Path(__file__).parents[1] / "tiny.toml"


@pytest.mark.parametrize(
    "settings",
    [
        (),
        ("optimiser.name=adamw", "others_scored=0.5", "tracking.store=float16"),
        ("locality.skip_dropout=0.3", "others_scored=0.2", "machine.pass_tokens=120"),
        ("machine.precision=bfloat16", "stages.0.until=structure", "stages.0.level=0.01"),
        (INTERVENTIONS,),
    ],
)
def test_a_run_stopped_again_and_again_equals_an_unbroken_one(tiny, contents, tmp_path, settings):
    whole = train(tiny(*settings), tmp_path / "whole")
    run = train(tiny(*settings), tmp_path / "broken", interrupted=after(1))
    while run.state() == "stopped":
        assert run.steps()[-1] == run.status().step  # stopping leaves a checkpoint
        resume(run, interrupted=after(7))
    assert run.state() == "finished"
    assert contents(run.path).items() >= contents(whole.path).items()


def test_a_run_killed_at_100_random_moments_equals_an_unbroken_one(contents, tmp_path):
    script = Path(__file__).with_name("kill_at_random.py")
    done = subprocess.run(
        [sys.executable, script, TINY, tmp_path], capture_output=True, text=True, check=True
    )
    assert int(done.stdout) >= 100
    broken = list(tmp_path.glob("broken-*"))
    assert broken
    for path in broken:
        assert contents(path) == contents(tmp_path / "whole")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_run_and_says_how_to_go_on(tmp_path, number):
    out = tmp_path / "run"
    command = ["-m", "ialg_tui", "train", "--config", TINY, "--steps", "100000", "--out", out]
    with subprocess.Popen(
        [sys.executable, *command],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # a background shell ignores it
    ) as trainer:
        while not (out / "resume.safetensors").exists():
            assert trainer.poll() is None
            time.sleep(0.05)
        assert open_run(out).state() == "running"
        trainer.send_signal(number)
        said = trainer.communicate()[1]
    assert trainer.returncode == 128 + number
    assert f"ialg train --resume {out}" in said
    assert "Traceback" not in said
    assert open_run(out).state() == "stopped"


@pytest.mark.parametrize("writes", [2, 3, 4, 5, 6, 17, 18, 19])
def test_a_disk_that_fills_up_loses_nothing(tiny, tiny_run, contents, tmp_path, writes):
    full = after(writes)

    def fsync(descriptor):
        if full():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        train(tiny(), tmp_path)
    run = open_run(tmp_path)
    assert run.state() == "died"
    assert "No space left" in run.status().message
    assert all(load_model(run, step) for step in run.steps())
    assert contents(resume(run).path) == contents(tiny_run.path)


def test_a_write_cut_short_loses_nothing(tiny, tiny_run, contents, tmp_path):
    run = train(tiny(), tmp_path, interrupted=after(12))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    room = (tmp_path / "metrics.jsonl").stat().st_size + 30
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        with pytest.raises(InputError, match=r"Cannot write .*metrics"):
            resume(run)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not run.metrics().damaged
    assert contents(resume(run).path).items() >= contents(tiny_run.path).items()


def test_a_reader_can_stop_the_trainer(tiny, tmp_path):
    run = train(tiny(), tmp_path, watch=lambda u: u.status.step == 7 and u.run.ask_to_stop())
    assert (run.state(), run.status().step) == ("stopped", 7)
    assert resume(run).state() == "finished"


def test_a_second_trainer_is_refused(tiny, tmp_path):
    run = train(tiny(), tmp_path, interrupted=after(1))
    with locked(run.path), pytest.raises(InputError, match="Another trainer"):
        resume(run)


def test_training_never_overwrites(tiny, tiny_run, contents, tmp_path):
    before = contents(tiny_run.path)
    with pytest.raises(InputError, match="already holds a run"):
        train(tiny("seed=1"), tiny_run.path)
    assert contents(resume(tiny_run).path) == before
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        train(tiny(), tmp_path)
    with pytest.raises(InputError, match="Not a directory"):
        train(tiny(), tmp_path / "notes.txt")


def test_a_loss_that_is_not_finite_ends_the_run_with_its_checkpoints_whole(tiny, tmp_path):
    with pytest.raises(InputError, match="diverged at step"):
        train(tiny("optimiser.matrix_rate=1e6", "optimiser.matrix_decay=1e6"), tmp_path)
    run = open_run(tmp_path)
    assert (run.state(), run.steps()[0]) == ("died", 0)
    assert "diverged" in run.status().message
    assert all(load_model(run, step) for step in run.steps())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: os.truncate(path / "resume.safetensors", 500), "damaged"),
        (lambda path: (path / "resume.safetensors").unlink(), "cannot be resumed"),
        (lambda path: os.truncate(path / "metrics.jsonl", 10), "lost rows"),
    ],
)
def test_damaged_state_is_refused_and_no_checkpoint_is_lost(tiny, tmp_path, damage, message):
    run = train(tiny(), tmp_path, interrupted=after(12))
    steps = run.steps()
    damage(tmp_path)
    with pytest.raises(InputError, match=message):
        resume(run)
    assert run.steps() == steps


def test_a_run_that_is_moved_stops_its_trainer_and_goes_on_from_there(
    tiny, tiny_run, contents, tmp_path
):
    old, new = tmp_path / "old", tmp_path / "new"
    with pytest.raises(InputError, match="Cannot write"):
        train(tiny(), old, watch=lambda u: u.status.step == 7 and shutil.move(old, new))
    assert not old.exists()
    assert contents(resume(new).path) == contents(tiny_run.path)


def test_resuming_removes_only_the_trainers_own_scratch(tiny, tmp_path):
    run = train(tiny("steps=3"), tmp_path, interrupted=after(1))
    mine = ["notes.tmp", "notes.12.tmp", "steps/plot.tmp", "steps/2.safetensors"]
    scratch = ["resume.safetensors.12.tmp", "steps/000002.safetensors.12.tmp"]
    for name in mine + scratch:
        (tmp_path / name).touch()
    resume(run)
    assert [name for name in mine + scratch if (tmp_path / name).exists()] == mine


def test_an_edit_is_refused_on_resuming_even_with_no_checkpoint_left(tiny, tmp_path):
    run = train(tiny(), tmp_path, interrupted=after(1))
    shutil.rmtree(tmp_path / "steps")
    file = tmp_path / "run.toml"
    file.write_text(file.read_text().replace("seed = 0", "seed = 1"))
    with pytest.raises(InputError, match="seed is 1 and was 0"):
        resume(run)


@pytest.fixture
def no_flock(monkeypatch):
    def flock(*arguments):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", flock)


def test_without_flock_a_run_trains_and_keeps_a_second_trainer_out(tiny, tmp_path, no_flock):
    def intrude(update):
        assert update.run.state() == "running"
        with pytest.raises(InputError, match="Another trainer"):
            resume(update.run)

    run = train(tiny("steps=4"), tmp_path, watch=intrude, interrupted=after(2))
    assert run.state() == "stopped"
    assert resume(run).state() == "finished"


def test_a_lease_ends_with_its_process_or_its_time(tiny, tmp_path, no_flock):
    run = train(tiny("steps=4"), tmp_path, interrupted=after(1))
    lease = tmp_path / "trainer.lease.1"
    with subprocess.Popen(["true"]) as gone:
        lease.write_text(f"{gone.pid} {platform.node()}")
    assert run.state() == "stopped"
    lease.write_text(f"{gone.pid} another-node")
    assert run.state() == "running"
    os.utime(lease, (0, time.time() - 301))
    assert resume(run).state() == "finished"
    assert not lease.exists()
