"""The program that agents spawn for each event. It hands the event to the resident host."""
