"""The intermediate representation: events lowered to calls in single-assignment form, and the passes over it."""
