"""The workspace: where records and files are kept."""
