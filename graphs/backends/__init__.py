"""Backends that compile regions of an event to native code. All use of torch's private interfaces is here."""
