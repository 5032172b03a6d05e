"""The web pages for reviewers."""
