"""Whether stated confidence matches how often verdicts are right."""
