"""The parts of the seeded controller test, tests/cluster/controllers/test_convergence.py."""
