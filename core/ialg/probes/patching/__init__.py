"""Activation patching: the effect of each part, exact or estimated from gradients."""
