"""Learning which configuration to run an agent with."""
