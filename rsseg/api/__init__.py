"""The Python API: thin layers over the code that the command line runs."""
