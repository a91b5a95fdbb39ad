"""What every client needs of history: where to branch, and a tree as a Markdown or HTML document."""
