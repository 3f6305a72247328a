"""A model request and its feedback, whichever protocol they come by."""
