"""From a name or a user's source to a model; which weights exist, and where."""
