"""Infrastructure for kernels: JIT compilation, SIMD, threads, Dask and progress reporting."""
