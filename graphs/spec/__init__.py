"""Parsing, inheritance, overrides and validation of specs. Every value keeps its source location.

This package imports neither torch nor `components`, so that errors in a spec are reported without that delay.
"""
