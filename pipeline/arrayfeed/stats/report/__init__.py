"""report.html: one page that shows whether a dataset is right."""
