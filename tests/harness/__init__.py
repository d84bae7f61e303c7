"""Real parts for Orlop's tests to run against. docs/testing.md shows how to use them."""
