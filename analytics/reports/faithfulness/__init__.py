"""Whether what agents say agrees with what they did and saw."""
