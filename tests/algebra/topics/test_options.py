import json
from contextlib import suppress
from dataclasses import replace

import pytest
from msgspec.structs import fields

from ialg.errors import InputError
from ialg.experiments import EXPERIMENTS
from ialg.opening import open_model
from ialg.results import to_json
from tests.algebra import plain
from tests.algebra.topics import oracle as planted
from tests.algebra.topics.oracle import Oracle, run


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("lengths", {"dists": ["trian"]}, "Did you mean 'train'"),
        ("lengths", {"dists": ["associate"], "lengths": [2]}, "at least 4 facts"),
        ("lengths", {"lengths": [2000, 1999], "n": 20_000}, "tokens in a curve"),
        ("lengths", {"dists": ["cancel"], "mix": 0.2}, "--mix changes nothing"),
        ("structures", {"structures": ["cyclic", "Q9"]}, "Unknown structure 'Q9'"),
        ("fact-attention", {"head": "7.0"}, "There is no head 7.0"),
        ("head-output", {"head": "mlp.0"}, "not a head"),
        ("misleading", {"facts": 1}, "at least 2 facts"),
        ("identity-pca", {"layer": 2}, "There is no layer 2"),
        ("identity-pca", {"n": 1}, "Bad value for n"),
        ("steering", {"scales": ["nan"]}, "Bad value for scales"),
        ("steering", {"facts": 1}, "at least 2 facts"),
        ("copy-control", {"heads": ["1.0", "mlp.0"]}, "not a head"),
        ("sequence", {"text": "ab=c,ab=", "dist": "cancel"}, "--dist says how to draw"),
        ("sequence", {"text": "ab=c,ab=", "seed": 1}, "--seed says how to draw"),
        ("sequence", {"text": "ab=c,ab=", "source": "ab=d,ab="}, "Nothing takes activations"),
        ("phases", {"others": ["no/such"]}, "no run at no/such"),
    ],
)
def test_bad_input_names_its_cause(tiny_run, name, options, cause):
    with pytest.raises(InputError, match=cause):
        run(name, tiny_run, **options)


@pytest.fixture(scope="module")
def on_d3(make_run):
    return make_run("d3", 'task.structures=["D3"]')


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("heads", {"score": "copy-effect", "joint": 0}),
        ("heads", {"score": "copy-effect-minimal", "joint": 0}),
        ("heads", {"score": "query-promotion"}),
        ("copy-control", {"heads": ["1.0"]}),
        ("misleading", {"head": "1.0"}),
        ("zero-identity", {}),
        ("identity-heads", {}),
        ("identity-pca", {}),
        ("steering", {"scales": [1]}),
    ],
)
def test_a_run_is_measured_on_its_own_structures_alone(on_d3, name, options):
    orders = set()

    class Watching(Oracle):
        def forward(self, tokens, *arguments):
            for row in tokens.tolist():
                orders.update(map(len, plain.groups(planted.parse(row)[0])))
            return super().forward(tokens, *arguments)

    run(name, replace(open_model(on_d3), model=Watching()), n=8, facts=12, **options)
    assert max(orders) == 6


@pytest.mark.parametrize("name", ["structures", "lengths"])
def test_a_table_that_is_rewritten_is_read_again(oracle, tmp_path, name):
    def identity_share(table):
        (file := tmp_path / "mine.csv").write_text(table)
        if name == "structures":
            return run(name, oracle, structures=[str(file)], n=40).results[0].accuracy.value
        found = run(name, oracle, structures=[str(file)], dists=["holdout"], lengths=[20], n=40)
        return found.curves[0].auc.value

    assert identity_share("*,a,b,c\na,a,b,c\nb,b,c,a\nc,c,a,b") > 0.4
    assert identity_share("*,a,b,c\na,a,c,b\nb,c,b,a\nc,b,a,c") == 0


OWN = [kind for kind in EXPERIMENTS.values() if kind.__module__.startswith("ialg.algebra")]
SMALL = {"n": 12, "facts": 8, "lengths": [8], "dists": ["train"], "checkpoints": 2, "scales": [1]}
SMALL |= {"structures": ["dihedral"], "head": "1.0", "heads": ["1.0"], "layer": 1, "updates": 2}
OTHER = {"n": 20, "facts": 9, "lengths": [9], "dists": ["copy"], "checkpoints": 3, "scales": [3]}
OTHER |= {"structures": ["C5"], "head": "0.1", "heads": ["0.1"], "layer": 0, "updates": 9}
OTHER |= {"seed": 1, "dist": "identity", "members": True, "mix": 1, "text": "ab=c,ab=", "rank": 3}
OTHER |= {"source": "ab=d,ab=", "ablate": ["0.0", "0.1", "mlp.0", "1.0"], "mode": "zero"}
OTHER |= {"kind": "elimination", "all_layers": True, "keep": ["embed->logits"]}


@pytest.mark.parametrize("kind", OWN, ids=lambda kind: kind.name)
def test_each_option_changes_the_figures_or_is_refused(kind):
    names = [field.name for field in fields(kind)]
    usual = {name: value for name, value in SMALL.items() if name in names}

    def figures(options):
        found, numbers = to_json(run(kind.name, "demo", **options)), []
        del found["measured_on"]
        json.loads(json.dumps(found), parse_float=numbers.append)
        return numbers

    before = figures(usual)
    for name in OTHER.keys() & names:
        with suppress(InputError):
            assert figures(usual | {name: OTHER[name]}) != before, name
    assert set(names) - set(OTHER) <= {"patch", "steer", "others"}  # files, tested with their kind
