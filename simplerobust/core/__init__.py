"""Arrays in, arrays out: no Scipion, no files, no printing."""
