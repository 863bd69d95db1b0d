"""The two hosts that run the stages: Faust workers, and the embedded loop."""
