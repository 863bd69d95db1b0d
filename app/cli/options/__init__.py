"""How commands take their options: those that they share, their values, their help and their misuse."""
