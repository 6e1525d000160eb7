from dataclasses import replace

from tests.algebra.topics.oracle import Oracle, run


def test_a_model_that_never_takes_0_for_an_identity_is_caught(oracle):
    fair = run("zero-identity", oracle, n=50)
    blind = run("zero-identity", replace(oracle, model=Oracle(blind_to=0)), n=50)
    assert (fair.at_zero.value, fair.elsewhere.value, fair.change.value) == (1, 1, 0)
    assert (blind.at_zero.value, blind.elsewhere.value, blind.change.value) == (0, 1, -1)
