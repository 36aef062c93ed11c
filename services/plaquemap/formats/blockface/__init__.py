"""Blockface photographs, scans, and what a run keeps of them."""
