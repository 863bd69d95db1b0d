"""What stands between a user's own agent and its tools while it is replayed. A production run uses none of it."""
