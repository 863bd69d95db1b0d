"""How messages travel: the Kafka cluster, shipping, schemas and positions, and the HTTP client."""
