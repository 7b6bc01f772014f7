"""How well the checks of answers, rows and tables tell right from wrong."""
