"""Images with planted truth."""
