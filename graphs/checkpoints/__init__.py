"""Writing, reading and migrating checkpoints."""
