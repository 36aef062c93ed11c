"""Planning what is left to do, and doing it."""
