"""Where and how a 3D job computes: its device, cluster, memory and scratch disk."""
