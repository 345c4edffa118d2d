"""Real servers and clean sites for tests and benchmarks. Everything listens on loopback."""
