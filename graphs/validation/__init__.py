"""Finding a spec's errors before training, and recording the effects of each call."""
