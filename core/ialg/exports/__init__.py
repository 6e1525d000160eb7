"""A View as text, HTML, CSV, JSON or a figure. Only `figures` needs matplotlib."""
