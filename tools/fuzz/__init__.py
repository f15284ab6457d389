"""Fuzzers for teasense's decoders, parsers, model loaders and kernel.

`python -m tools.fuzz [TARGET...] --seconds N` runs them under atheris. `make fuzz` also builds the kernel
with the sanitizers. Each input must produce a result or a TeasenseError: no other exception, warning,
timeout or excessive memory use. All seeds are generated from simulated data.
"""
