"""`python -m plaquemap`."""

from plaquemap.cli.main import main

# Worker processes may import this module again.
if __name__ == "__main__":
    raise SystemExit(main())
