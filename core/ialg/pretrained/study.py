"""What pretrained models add to the lab: a series of their checkpoints opens as a run."""

from ialg.pretrained.series import series_for_run
from ialg.runs.folder import OTHER_RUNS

OTHER_RUNS.add("series", series_for_run)
