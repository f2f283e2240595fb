"""Land-cover maps from multiband satellite scenes."""
