"""Reports on runs, and generated descriptions of specs and components."""
