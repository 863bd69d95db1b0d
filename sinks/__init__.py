"""Where events and projections go: ClickHouse, webhooks and exports, and what becomes of stored data."""
