"""Evaluation of the methods against ground-truth classes."""
