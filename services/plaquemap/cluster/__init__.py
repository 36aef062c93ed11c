"""The same tasks as the embedded runner does, moved by RabbitMQ between services."""
