"""Checkpoints, row initialisation, calibration and evaluation. The only user of torch."""
