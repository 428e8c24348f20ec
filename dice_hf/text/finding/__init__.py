"""Steps 2 and 3 of hiding: finds the mentions of people and groups, and decides which of them stay."""
