"""Predicts a job's bytes, memory and time without training it."""
