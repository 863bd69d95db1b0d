"""The built-in domain profiles. docs/reference/profiles.md describes them, and how to add your own."""

from aer.schemas.profiles import Coding, Deployment, Profile, RootCause, Security

__all__ = ["Coding", "Deployment", "Profile", "RootCause", "Security"]
