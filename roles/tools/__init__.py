"""Tools: how they are declared, and the guards that every call passes."""
