"""Input: finding scenes, and reading their pixels, masks and labels."""
