"""Text, plots, HTML and Markdown. They read a record and nothing else."""
