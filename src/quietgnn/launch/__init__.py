"""Processes: ranks, their rendezvous, signals, Slurm, and a shaped link."""
