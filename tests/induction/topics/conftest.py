from tests.probes.conftest import planted
from tests.probes.heads.conftest import dense, folder, keyed

__all__ = ["dense", "folder", "keyed", "planted"]
