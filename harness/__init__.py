"""What `interop/` and `bench/` share: downloads, real Hudi on Spark, and the hoodoo binary."""

CORES = 2
