"""Plain evaluation: steady states by the operations' own array code, which kernels must equal."""
