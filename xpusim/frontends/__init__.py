"""Runs whole models on the emulated device, through the public xdnn API."""
