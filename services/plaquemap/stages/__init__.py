"""One module per service: a task and a store in, objects out."""
