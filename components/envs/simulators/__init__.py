"""Batched MuJoCo simulators behind one interface, and the randomization of their models."""
