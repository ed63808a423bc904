"""Tables, figures and the page, made from a run without torch."""
