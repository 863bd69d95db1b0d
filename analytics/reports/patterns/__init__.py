"""Which tool sequences and evidence chains precede wrong verdicts."""
