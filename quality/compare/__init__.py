"""Old graders and policy beside new ones."""
