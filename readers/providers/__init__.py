"""Messages, replies and requests in every dialect, read into the one `Message`."""
