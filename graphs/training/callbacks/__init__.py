"""What the trainer does between loop iterations: evaluation, logging and checkpointing."""
