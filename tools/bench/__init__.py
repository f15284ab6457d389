"""Single-threaded benchmarks against the fastest peer libraries: `python -m tools.bench [AREA ...]`.

Every module here except `harness` and `simulated_home` is an area. An area defines `run_benchmarks()`,
which yields `harness.RateComparison` and `harness.Measurement` objects.
"""
