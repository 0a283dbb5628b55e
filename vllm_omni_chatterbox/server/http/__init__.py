"""What the routes share: the queue, errors, tracing and metrics."""
