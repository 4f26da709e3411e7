//! Clusters and reads Apache Hudi tables without a JVM.
