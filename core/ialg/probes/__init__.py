"""Interventions, the engine that runs them, and the probes on top."""
