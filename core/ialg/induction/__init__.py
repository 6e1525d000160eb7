"""The second task: repeated random tokens, or a text byte by byte. numpy only."""
