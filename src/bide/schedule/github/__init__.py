"""What `for_ci` knows of GitHub: where a project is, how to ask, and what the answers mean."""
