"""A widget for each region of a screen. Each declares its own keys and help."""
