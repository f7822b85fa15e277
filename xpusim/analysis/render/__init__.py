"""Reports for the terminal, spreadsheets, a browser and trace viewers."""
