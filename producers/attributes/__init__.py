"""The attributes of spans: what each convention calls them, and how their values are read."""
