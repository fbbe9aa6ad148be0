"""What everything shares."""
