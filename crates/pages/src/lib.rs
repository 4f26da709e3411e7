//! Parquet page kernels: splice, gather and encode.
