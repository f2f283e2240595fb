"""Samples, references and regions, read onto any grid."""
