"""Text tables: their cells, their layout and the reader."""
