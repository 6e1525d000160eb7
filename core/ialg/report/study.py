"""The report, which tests the claims that the studies add."""

from ialg.probes.request import add_experiments
from ialg.report.checking import Report

add_experiments(Report)
