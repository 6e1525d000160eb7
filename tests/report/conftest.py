from tests.algebra.topics.conftest import make_run, oracle, plain_run

__all__ = ["make_run", "oracle", "plain_run"]
