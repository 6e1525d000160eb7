"""The shapes of `ialg.views` as rich renderables, for the app and the command line alike."""
