"""The transformer. Only `config` can be imported without torch."""
