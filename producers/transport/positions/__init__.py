"""How far each consumer group has read, and what Kafka removed before it got there."""
