"""The claims of In-Context Algebra (Todd, Brinkmann, Gandikota and Bau, 2025)."""
