"""The Kafka edge: the worker, topics and clients."""
