"""Where and how a 3D job computes: its cluster, memory and scratch disk."""
