"""Finding the scenes that a config names, and opening each provider's files as a scene."""
