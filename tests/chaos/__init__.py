"""A seeded run of many faults over many jobs, and the checks of its history."""
