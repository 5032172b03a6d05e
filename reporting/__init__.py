"""Shows a result: in the terminal, or as JSON, JUnit, Markdown or HTML."""
