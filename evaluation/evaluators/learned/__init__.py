"""An evaluator that learns what people prefer."""
