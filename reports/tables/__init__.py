"""Tables, and their forms as LaTeX, Markdown and CSV."""
