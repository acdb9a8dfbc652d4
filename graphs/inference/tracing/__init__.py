"""Recording one eager run on small tensors as a straight-line Python function, without a compiler."""
