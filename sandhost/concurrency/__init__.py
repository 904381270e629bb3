"""What asyncio lacks, or has at a price that each event would notice."""
