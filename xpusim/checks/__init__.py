"""A module for each concern. A check looks at a command and the state of the device, and logs what it finds."""
