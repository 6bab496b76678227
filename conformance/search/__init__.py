"""Looking for new discrepancies, and making each small and reproducible."""
