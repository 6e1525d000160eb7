from dataclasses import replace

import pytest

from ialg.errors import InputError
from ialg.opening import open_model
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
