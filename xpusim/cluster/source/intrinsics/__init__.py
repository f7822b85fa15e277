"""The card's instructions. Each is declared once, which gives its line in a header and what a call of it becomes."""
