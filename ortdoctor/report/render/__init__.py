"""A Report as text, HTML, Markdown or SARIF. Reads only the Report and the rules' pages."""
