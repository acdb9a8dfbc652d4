"""Building a `Graph` of components from a resolved spec."""
