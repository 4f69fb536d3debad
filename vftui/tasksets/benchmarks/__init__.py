"""The benchmarks that run by name. `vftui.plugins.benchmarks` lists them."""
