"""Camera RAW files, sensor dumps, DNG, pictures and their metadata."""
