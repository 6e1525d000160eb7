"""The app's side of the algebra study. Only an algebra run, or a puzzle, imports it."""
