"""Which of two outputs people prefer: asking, importing and reading."""
