"""Gold-standard refinement: noise, pose search, reconstruction, assembly and their schedule."""
