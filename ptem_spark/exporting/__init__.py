"""Results as files for people: CSV, workbooks, LaTeX and figures."""
