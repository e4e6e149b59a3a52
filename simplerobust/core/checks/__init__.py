"""Whether images, poses and maps are what the input says they are."""
