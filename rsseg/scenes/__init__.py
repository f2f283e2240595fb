"""A scene whose boxes can be read: its bands, its valid pixels and a survey of them."""
