"""Finding and reading runs, alerts and assessments in the views."""
