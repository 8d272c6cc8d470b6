"""Hot loops, compiled by numba for the CPU.

Each has a plain PyTorch twin, named `*_twin`, which is its test oracle and runs on any device.
Kernels add in edge order and never reassociate, so a result depends neither on the number of
threads nor on where a row lies.
"""
