"""An evaluator that asks a model, having shown it examples."""
