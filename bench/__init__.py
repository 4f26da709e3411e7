"""Times hoodoo beside Hudi and the native engines. See docs/benchmarks.md."""
