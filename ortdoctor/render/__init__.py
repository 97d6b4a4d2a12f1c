"""A Report as text, HTML, Markdown or SARIF. Reads nothing but the Report."""
