"""The experiments of In-Context Algebra."""
