"""Recordings and tables: opened by kind, paired, read in blocks, and written whole or not at all."""
