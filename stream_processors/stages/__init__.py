"""The five stages, each a pure projection, and the parts that they share."""
