"""The programs that are measured, each in a process of its own. A peer's runs in that peer's environment."""
