from tests.probes.conftest import planted

__all__ = ["planted"]
