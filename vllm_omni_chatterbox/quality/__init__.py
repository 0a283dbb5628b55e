"""Checks on the result: parity with the makers' package, and what a recogniser hears."""
