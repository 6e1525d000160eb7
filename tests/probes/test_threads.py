import threading
import time

import numpy as np
import pytest
import torch

from ialg.algebra.sampler import sample
from ialg.probes.engine.evaluation import evaluate_each
from ialg.probes.engine.interventions import Intervention, ablate, patch
from ialg.probes.engine.native import Native
from ialg.probes.engine.running import map_chunks
from ialg.probes.engine.threads import side_by_side
from ialg.task import silent

BASE, SOURCE = (sample("train", 23, 6, seed) for seed in (0, 1))


@pytest.fixture(autouse=True)
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    assert torch.get_num_threads() == 3
    torch.set_num_threads(before)


@pytest.fixture
def model(module):
    model = Native(module)
    model.chunk_tokens = 3 * BASE.tokens.shape[1]
    return model


def test_lanes_share_the_threads_and_give_every_row_once_in_order(model):
    def seen(chunk):
        return range(len(BASE))[chunk.rows], threading.get_ident(), torch.get_num_threads()

    rows, lanes, threads = zip(*map_chunks(seen, model, BASE.tokens), strict=True)
    assert [row for part in rows for row in part] == list(range(len(BASE)))
    assert len(set(lanes)) > 1
    assert set(threads) == {1}


@pytest.mark.parametrize("mode", ["resample", "mean", "zero"])
def test_no_result_depends_on_the_lanes(model, mode):
    variants = [[], [ablate("0.1", mode)], [patch("1.0"), ablate("mlp.0", mode)]]
    several = evaluate_each(model, BASE, variants, paired=SOURCE)
    torch.set_num_threads(1)
    one = evaluate_each(model, BASE, variants, paired=SOURCE)
    torch.set_num_threads(3)
    for ours, expected in zip(several, one, strict=True):
        np.testing.assert_allclose(ours.probabilities, expected.probabilities, atol=1e-5)


def test_a_callers_own_intervention_sees_the_sequences_in_order(model):
    seen = []

    def record(base, _):
        seen.append(base.clone())
        time.sleep(0.002)
        return base

    evaluate_each(model, BASE, [[Intervention("recorded", "hook_embed", record)]])
    assert torch.equal(torch.cat(seen), model.embedding[torch.tensor(BASE.tokens).long()])


def endless(ticks, progress):
    while True:
        progress(0, "")
        ticks.append(None)
        time.sleep(0.001)


def test_every_lane_waits_while_progress_does_and_ends_on_its_error():
    ticks, during, callers = [], [], set()

    def progress(done, what):
        callers.add(threading.get_ident())
        if ticks:
            before = len(ticks)
            time.sleep(0.05)
            during.append(len(ticks) - before)
            raise KeyboardInterrupt

    running = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        side_by_side([lambda p: endless([], p), lambda p: endless(ticks, p)], progress)
    assert during in ([0], [1])  # the one that had just passed its check
    assert callers == {threading.get_ident()}
    assert threading.active_count() == running


def test_an_error_in_another_lane_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        side_by_side([lambda _: 1, lambda _: 1 / 0], silent)
