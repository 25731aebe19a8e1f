"""What a report says, a module for each part."""
