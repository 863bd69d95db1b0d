"""Kafka as producers and consumers reach it: the cluster, shipping, schemas and positions."""
