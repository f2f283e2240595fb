"""Types and tools that every layer shares."""
