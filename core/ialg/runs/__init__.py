"""The run folder. Only `weights` and `importing` need torch."""
