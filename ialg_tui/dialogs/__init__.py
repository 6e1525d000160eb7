"""What opens over a screen. Each is imported when it is first needed."""
