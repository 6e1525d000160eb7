"""Models and their revisions, from a mock Hub on loopback."""

import shutil
from threading import Thread

import pytest
import torch
from huggingface_hub import constants

from ialg import InputError, load, measure, open_run
from ialg.pretrained import store
from ialg.pretrained.hub import open_pretrained
from ialg.runs.summary import summarise
from tests.pretrained.folders import original
from tests.pretrained.mock_hub import GATED, MockHub

NAME = "someone/model"


def forget():
    for remembered in (store.revisions, store._listing, store._size):
        remembered.cache_clear()


@pytest.fixture
def hub(series, tmp_path, monkeypatch):
    steps = {f"step{step}": series / f"checkpoint-{step}" for step in (10, 20, 40)}
    bare = shutil.copytree(steps["step10"], tmp_path / "bare", ignore=shutil.ignore_patterns("t*"))
    main = {"main": steps["step40"]}
    with MockHub(
        {NAME: main | steps | {"step10": bare}, "someone/single": main, "bare": main}
    ) as server:
        for name, value in {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
    forget()


def test_revisions_are_steps_and_opening_them_fetches_no_weights(hub):
    summary = summarise(NAME)
    assert (summary.name, summary.steps, summary.measures["loss"]) == (NAME, [10, 20, 40], 2.5)
    assert hub.weights_served() == []


@pytest.mark.parametrize(
    "named", [{"run": NAME, "step": 20}, {"model": NAME, "step": 20}, {"model": f"{NAME}@step20"}]
)
def test_only_the_checkpoint_that_is_visited_is_fetched_after_its_size_is_shown(hub, series, named):
    size, told = (series / "checkpoint-20/model.safetensors").stat().st_size, {}

    def progress(done, what):
        told.setdefault(what, hub.weights_served())

    fetched = measure("heads", **named, n=2, progress=progress).measured_on
    assert told[f"Fetching {NAME}@step20: {size / 1000:.1f} kB"] == []
    assert hub.weights_served() == ["step20"]
    assert fetched.weights == measure("heads", series, 20, n=2).measured_on.weights


def test_a_history_sums_its_downloads_beforehand_and_then_works_offline(hub, monkeypatch, caplog):
    first = measure("heads-history", NAME, n=2)
    said = [record.message for record in caplog.records if record.name == "ialg"]
    assert said[1].startswith(f"Fetching 2 checkpoints of {NAME}: ")  # the last is here by then
    assert hub.weights_served() == ["step40", "step10", "step20"]
    forget()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert measure("heads-history", NAME, n=2).scores.tolist() == first.scores.tolist()


def test_a_model_without_steps_is_no_run_and_is_still_measured(hub):
    with pytest.raises(InputError, match="is one pretrained model"):
        open_run("someone/single")
    assert measure("heads", "someone/single", n=2).measured_on.model == "someone/single"


@pytest.mark.parametrize("given_as", ["run", "model"])
@pytest.mark.parametrize(
    ("name", "message"),
    [(GATED, "it is gated"), ("someone/absent", "no such model"), (f"{NAME}@step7", "no such rev")],
)
def test_what_the_hub_refuses_is_named(hub, given_as, name, message):
    with pytest.raises(InputError, match=message):
        measure("heads", **{given_as: name})


def test_a_mistyped_path_under_a_folder_that_exists_is_not_sent_to_the_hub(
    hub, tmp_path, monkeypatch
):
    (tmp_path / "someone").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"the folder does not exist\.$"):
        open_run(NAME)


def test_load_takes_any_name_on_the_hub_and_still_corrects_a_runs_name(hub):
    assert load("bare").W_E.equal(load(f"{NAME}@step40").W_E)
    assert not load(NAME, 20).W_E.equal(load(NAME).W_E)
    with pytest.raises(InputError, match="Did you mean 'demo'"):
        load("demi")
    with pytest.raises(InputError, match=r"Unknown run 'absent'.*no such model"):
        load("absent")


def test_with_no_hub_to_reach_a_name_is_refused_without_retrying(hub, caplog):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(InputError, match=r"no run at someone/model.*did not serve"):
        open_run(NAME)
    assert "Retry" not in caplog.text


@pytest.mark.parametrize("kind", ["shards", "pickle"])
def test_weights_in_shards_or_the_older_format_are_fetched_whole(hub, copy, tmp_path, kind):
    module, saved = original(copy), shutil.copytree(copy, tmp_path / kind)
    (saved / "model.safetensors").unlink()
    if kind == "shards":
        module.save_pretrained(saved, max_shard_size="100KB")
    else:
        torch.save(module.state_dict(), saved / "pytorch_model.bin")
    hub.models["someone/other"] = {"main": saved}
    fetched, local = (open_pretrained(name).model for name in ("someone/other", str(copy)))
    assert fetched.key == local.key
