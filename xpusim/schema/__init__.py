"""Plain data that every layer shares: profiles, records, work descriptions and errors."""
