"""The run folder. Only `weights` needs torch."""
