"""The one kind of intervention, and the engine that runs it on our model or a foreign one."""
