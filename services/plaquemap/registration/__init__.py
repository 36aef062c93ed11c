"""Aligning a sample with an atlas or another image."""
