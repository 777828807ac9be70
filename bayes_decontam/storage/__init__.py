"""Results as files, in this format and in earlier ones."""
