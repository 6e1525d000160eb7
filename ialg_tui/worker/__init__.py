"""The one process that touches models, and the app's side of it."""
