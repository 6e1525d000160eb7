"""What the app knows and remembers. Nothing here draws."""
