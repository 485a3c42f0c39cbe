"""Results as people and other programs read them: terminal, JSON, CSV, HTML, JUnit and Markdown."""
