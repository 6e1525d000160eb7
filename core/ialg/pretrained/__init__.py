"""Hugging Face models, behind the interface that our own runs have."""
