"""Lazy readers of brightfield slides, and the files of a run on them."""
