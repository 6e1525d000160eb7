import contextlib

import msgspec
import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from ialg.errors import InputError
from ialg.runs.folder import open_run
from ialg.training.loop import train
from ialg.training.recipes import make_config, presets
from ialg.training.schedule import rate_factor


@pytest.mark.parametrize("name", presets())
def test_every_preset_is_valid_and_survives_being_stored(name, tmp_path):
    config, file = make_config(name), tmp_path / "config.toml"
    file.write_text(tomli_w.dumps(msgspec.to_builtins(config)))
    assert make_config(name, file) == config


def test_the_paper_preset_is_the_papers():
    config = make_config("paper")
    assert round(config.model.parameters / 1e6) == 50
    assert (config.steps, config.batch_tokens, config.answer_weight) == (200_000, 128_000, 1)
    assert [rate_factor(config, step) for step in (499, 100_500)] == pytest.approx([0.5, 0.5])


def test_later_sources_override_earlier_ones(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_bytes(b"\xef\xbb\xbfseed = 1\r\nsteps = 7\r\n[model]\r\nlayers = 2\r\nheads = 2\r\n")
    settings = ["model.heads = 8", "stages.0.data.mix=.5", "model.activation=gelu", "seed=2"]
    config = make_config("quick", file, settings, seed=3)
    assert (config.seed, config.steps, config.model.layers, config.model.heads) == (3, 7, 2, 8)
    assert (config.stages[0].data["mix"], config.model.activation) == (0.5, "gelu")
    assert config.model.width == make_config().model.width


def test_text_that_looks_like_a_number_needs_no_quotes(tiny):
    heads = ["model.heads=12", "model.width=48", "stages.0.name=1"]
    config = tiny(*heads, "interventions.0.part=1.10", "interventions.0.action=ablate")
    assert (config.interventions[0].part, config.stages[0].name) == ("1.10", "1")


def test_an_empty_file_does_not_pass_for_the_default_preset(tmp_path):
    (tmp_path / "empty.toml").touch()
    with pytest.raises(InputError, match="holds no settings"):
        make_config(file=tmp_path / "empty.toml")


def test_a_runs_own_file_serves_as_a_config(tiny_run):
    assert make_config(file=tiny_run.path / "run.toml") == tiny_run.config
    for name in ("demo", "induction"):
        run = open_run(name)
        config = make_config(file=run.path / "run.toml")
        assert (config.machine, config.model) == (run.config.machine, run.config.model)
    with pytest.raises(InputError, match="takes no preset"):
        make_config("demo", tiny_run.path / "run.toml")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.layer=2", "Did you mean 'model.layers'"),
        ("stepz=2", "Did you mean 'steps'"),
        ("optimizer.name=adamw", "Did you mean 'optimiser'"),
        ("optimiser.name=adam", "Did you mean 'adamw'"),
        ("stages.0.data.poll=1", "Did you mean 'data.pool'"),
        ("stages.0.until=cpy", "Did you mean 'copy'"),
        ("task.name=algebr", "Did you mean 'algebra'"),
        ("task.fact=5", "Did you mean 'task.facts'"),
        ("stages.9.share=1", "must be a number from 0"),
        ("steps=0", "steps: expected int >= 1"),
        ("steps=many", "steps: expected int, got str"),
        ("optimiser.matrix_rate=nan", "matrix_rate"),
        ("model.heads=7", "does not divide"),
        ("model.width=16384", "past the limit"),
        ("stages.0.lengths=[5000]", "from 2 to 2,000"),
        ("stages.0.data.unique=0.5", "more than 1"),
        ("stages.0.data.max_order=2", "No structure"),
        ("stages.0.until=loss", "a loss falls"),
        ("stages.3.until=copy", "takes no until"),
        ("steps", "KEY=VALUE"),
        ("machine.device=gpu", "no device 'gpu'"),
        ("stages.1.share=1", "stages.2 would never begin"),
        ("stages.3.share=0.5", "runs to the end"),
        ("stages.1.level=0.5", "has no until"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(setting, message):
    with pytest.raises(InputError, match=message):
        make_config(settings=[setting])


@pytest.mark.parametrize(
    ("cause", "unused"),
    [
        ("optimiser.name='adamw'", "optimiser.momentum=0.5"),
        ("model.tied=true", "optimiser.unembedding_rate=0.5"),
        ("optimiser.cooldown=0", "optimiser.cooldown_shape='cosine'"),
        ("locality.toll=0", "locality.window=3"),
        ("model.layers=1", "locality.toll=0.7"),
        ("model.positions='learned'", "model.rotary_base=50"),
        ("model.mlp_width=0", "model.activation='gelu'"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused_unless_a_later_one_undoes_it(
    tmp_path, cause, unused
):
    file = tmp_path / "mine.toml"
    file.write_text(f"{unused}\n{cause}")
    for source in ({"settings": [cause, unused]}, {"file": file}):
        with pytest.raises(InputError, match=f"{unused.partition('=')[0]} would do nothing"):
            make_config(**source)
    file.write_text(unused)
    assert make_config(settings=[unused, cause]) == make_config(file=file, settings=[cause])


@pytest.mark.parametrize(
    ("cause", "unused"),
    [
        ("pool=0", "pool_size=[3,4]"),
        ("repeat=0", "repeat_chance=[0.1,0.2]"),
        ("max_order=5", "swapped=0.5"),
    ],
)
def test_a_stages_data_that_would_do_nothing_is_refused(tiny, tmp_path, cause, unused):
    file = tmp_path / "mine.toml"
    file.write_text(f"[[stages]]\ndata = {{ {cause}, {unused} }}")
    cause, unused = (f"stages.0.data.{setting}" for setting in (cause, unused))
    for make in (lambda: tiny(cause, unused), lambda: make_config(file=file)):
        with pytest.raises(InputError, match=f"{unused.partition('=')[0]} would do nothing"):
            make()
    assert tiny(unused, cause)


def test_tying_sets_aside_an_inherited_unembedding_rate(tiny, tmp_path):
    assert make_config("text", settings=["model.tied=true"]).model.tied
    plain, inherited = (
        train(tiny("steps=3", *rate, "model.tied=true"), tmp_path / str(len(rate))).metrics()
        for rate in ([], ["optimiser.unembedding_rate=0.5"])
    )
    assert plain.at("loss", 3) == inherited.at("loss", 3)


KEYS = ["steps", "model", "model.width", "task", "task.name", "task.structures", "stages", "preset"]
VALUES = ["1", "-1", "1e99", "inf", "true", "[]", "{}", "[1]", "[{}]", "2027-01-01", '""', "x"]


@given(st.lists(st.tuples(st.sampled_from(KEYS), st.sampled_from(VALUES) | st.text()), max_size=3))
def test_any_settings_give_a_config_or_a_message(tmp_path_factory, pairs):
    lines, file = (
        [f"{key}={value}" for key, value in pairs],
        tmp_path_factory.mktemp("c") / "c.toml",
    )
    file.write_text("\n".join(lines))
    for source in ({"settings": lines}, {"file": file}):
        with contextlib.suppress(InputError):
            assert make_config(**source).steps >= 1
