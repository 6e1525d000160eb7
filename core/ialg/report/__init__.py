"""The papers' claims as checks on a run, and the report that lists them."""
