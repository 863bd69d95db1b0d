"""Settings, from arguments, variables and aer.toml."""
