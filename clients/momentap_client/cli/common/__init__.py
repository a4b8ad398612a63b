"""What the commands share: their flags, their filter and their printing."""
