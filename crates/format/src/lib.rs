//! Apache Hudi's bytes and names, without I/O.
