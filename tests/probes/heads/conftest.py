import pytest

from tests.induction.models import planted_run, write_pretrained, write_run
from tests.probes.conftest import random_transformer


@pytest.fixture(scope="session")
def keyed(tmp_path_factory):
    """Random at step 0. At step 10, the previous-token head 0.2 feeds the keys of 1.1."""
    return planted_run(tmp_path_factory.mktemp("runs") / "keyed")


@pytest.fixture(scope="session")
def pointing(tmp_path_factory):
    """At step 10, the duplicate-token head 0.2 feeds the queries of 1.1."""
    return planted_run(tmp_path_factory.mktemp("runs") / "pointing", "Q")


@pytest.fixture(scope="session")
def dense(tmp_path_factory):
    """Random weights, with MLPs, gains and every bias."""
    module = random_transformer(vocabulary=63, positions="learned", biases="all", norm_gains=True)
    return write_run(tmp_path_factory.mktemp("runs") / "dense", module)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return write_pretrained(tmp_path_factory.mktemp("gpt2"))
