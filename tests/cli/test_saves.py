import csv
import os
import resource
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import ialg
from ialg.errors import InputError

IALG = [sys.executable, "-m", "ialg_tui"]
SEQUENCES, TABLE = "ab=c,ab=c\n", "*,a,b\na,a,b\nb,b,a\n"


@pytest.fixture
def run(cli, tiny_run):
    Path("s.txt").write_text(SEQUENCES)
    Path("t.csv").write_text(TABLE)
    return shutil.copytree(tiny_run.path, "run")


@pytest.mark.parametrize(
    "words",
    [
        "solve s.txt --save s.txt",
        "solve s.txt --save run/../s.txt",
        "solve s.txt --save link.txt",
        "solve link.txt --save hard.txt",
        "structure t.csv --save t.csv",
        "coverage -n 2 --facts 4 --structures C3,t.csv --save t.csv",
        "eval run --file s.txt --save s.txt",
        "eval run --structures t.csv --save t.csv",
        "info run --save run/status.json",
    ],
)
def test_no_command_saves_over_its_input(cli, run, words):
    Path("link.txt").symlink_to("s.txt")
    Path("hard.txt").hardlink_to("s.txt")
    status = Path("run/status.json").read_text()
    assert "another name" in cli.refusal(*words.split())
    assert (Path("s.txt").read_text(), Path("t.csv").read_text()) == (SEQUENCES, TABLE)
    assert Path("run/status.json").read_text() == status


def test_python_does_not_save_over_an_input_either(run):
    with pytest.raises(InputError, match="overwrite an input"):
        ialg.save(ialg.measure("eval", run, file="s.txt"), "s.txt")


def test_standard_input_is_an_input(run):
    with Path("s.txt").open() as file:
        done = subprocess.run([*IALG, "solve", "-", "--save", "s.txt"], stdin=file)
    assert (done.returncode, Path("s.txt").read_text()) == (2, SEQUENCES)


@pytest.mark.parametrize(
    "words",
    [
        "solve s.txt --save out.csv",
        "metrics run --out out.csv",
        "report run --only near-coverage --size 0.01 --out out.html",
    ],
)
def test_saving_keeps_links_and_permissions(cli, run, words):
    link, real = Path(words.split()[-1]), Path("real")
    real.touch(0o600)
    link.symlink_to(real)
    cli(*words.split())
    assert link.is_symlink()
    assert real.stat().st_size > 0
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


def test_a_file_with_two_names_keeps_both(cli, run):
    Path("a.csv").touch()
    Path("b.csv").hardlink_to("a.csv")
    cli("solve", "s.txt", "--save", "a.csv")
    assert "copy" in Path("b.csv").read_text()


def test_a_file_is_saved_though_the_reader_has_gone(run):
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run([*IALG, "solve", "s.txt", "--save", "out.csv"], stdout=writer)
    os.close(writer)
    assert "copy" in Path("out.csv").read_text()


def on_a_full_disk(*words, **settings):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    environment = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(
        [*IALG, *words], env=environment, preexec_fn=limit, stderr=subprocess.PIPE, **settings
    )


def test_output_that_is_cut_short_is_an_error(run):
    with Path("out.txt").open("w") as file:
        done = on_a_full_disk("sample", stdout=file)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)


def test_a_save_that_fails_leaves_the_old_file_and_still_prints(run):
    Path("out.csv").write_text("old")
    done = on_a_full_disk("structure", "--save", "out.csv", stdout=subprocess.PIPE)
    assert (done.returncode, Path("out.csv").read_text()) == (2, "old")
    assert b"Q8" in done.stdout
    assert not list(Path().glob("*.tmp"))


def test_an_ablations_csv_names_each_interval_apart(cli, run):
    printed = cli.json("eval", run, "-n", 16, "--ablate", "1.0", "--save", "out.csv")["results"][0]
    rows = csv.DictReader(Path("out.csv").read_text().splitlines())
    row = next(rows)
    assert len(set(rows.fieldnames)) == len(rows.fieldnames)
    for name in ("accuracy", "low", "high", "change_low", "change_high"):
        assert float(row[name]) == printed[name]


def test_a_figure_has_the_panel_and_size_that_were_asked_for(cli, run):
    plain = ("--panel", "loss", "--figure-size", "3.3x2", "--log", "y", "--no-title")
    cli("info", run, *plain, "--no-caption", "--save", "a.png", "--save", "a.svg")
    assert Image.open("a.png").size == (660, 400)
    drawn = Path("a.svg").read_text()
    assert ">nats<" in drawn
    assert not any(words in drawn for words in ("accuracy", "Tracked on", ">run<"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--log y", "applies only to a file"),
        ("--figure-size 3 --save a.csv", "applies only to a file"),
        ("--figure-size wide --save a.png", "inches from 1 to 40"),
        ("--log z --save a.png", "log"),
        ("--save missing/a.png", "folder does not exist"),
    ],
)
def test_a_style_that_would_do_nothing_is_refused(cli, run, words, message):
    assert message in cli.refusal("info", run, *words.split())


def test_a_missing_panel_lists_the_panels_and_the_result_is_still_printed(cli, run):
    result = cli("info", run, "--panel", 9, "--save", "a.png", status=2)
    assert "2 Loss; 3 Mechanisms" in result.stderr
    assert "finished" in result.stdout
