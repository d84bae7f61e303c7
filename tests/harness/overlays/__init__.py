"""Seeded trees of kustomizations: bases, overlays and components that change each other."""
