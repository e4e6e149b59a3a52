"""Files of class averages, their tables and their models."""
