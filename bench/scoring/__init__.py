"""How quality and speed are measured."""
