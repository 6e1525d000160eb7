"""Under torchrun: train `whole`, and `broken` with a stop that only the second process asks for."""

import os
import sys
from itertools import count
from pathlib import Path

from ialg.training.distributed import joined
from ialg.training.loop import resume, train
from ialg.training.recipes import make_config

if __name__ == "__main__":
    folder, steps = Path(sys.argv[1]), count(1)
    config = make_config(file=Path(__file__).parents[1] / "tiny.toml", settings=sys.argv[2:])
    with joined():
        train(config, folder / "whole")
        second = os.environ["RANK"] == "1"
        run = train(config, folder / "broken", interrupted=lambda: second and next(steps) == 13)
        assert run.steps()[-1] == 13
        resume(run)
