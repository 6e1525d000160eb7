"""Train `whole`, and `broken-N` under 100 kills. Forking spares each start torch's import."""

import multiprocessing
import random
import sys
import time
from pathlib import Path

from ialg.runs.folder import open_run
from ialg.runs.weights import load_model
from ialg.training.loop import resume, train
from ialg.training.recipes import make_config


def go_on(config, path):
    resume(path) if (path / "run.toml").exists() else train(config, path)


def main(file, folder):
    config, rng, kills = make_config(file=file), random.Random(0), 0
    train(config, folder / "warm")
    began = time.monotonic()
    train(config, folder / "whole")
    longest = (time.monotonic() - began) / 2
    while kills < 100:
        path, status = folder / f"broken-{kills}", None
        while status != 0:
            child = multiprocessing.get_context("fork").Process(target=go_on, args=(config, path))
            child.start()
            child.join(rng.uniform(0, longest) if kills < 100 else None)
            child.kill()
            child.join()
            status = child.exitcode
            assert status in (0, -9)
            kills += status == -9
            if (path / "run.toml").exists() and (run := open_run(path)).steps():
                assert run.state() != "running"
                assert load_model(run) and not run.metrics().damaged
    print(kills)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
