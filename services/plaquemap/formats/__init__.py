"""Reading and writing the files that people and other programs use."""
