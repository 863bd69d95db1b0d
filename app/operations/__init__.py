"""How commands reach the store, and what they do beyond reading it: import, erase, collect, rebuild and redrive."""
