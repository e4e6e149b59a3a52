"""How the Scipion plugin reaches the engine, which is a program in an environment of its own."""
