"""A Diagram's layout, and its drawing as text, as a figure and for Graphviz."""
