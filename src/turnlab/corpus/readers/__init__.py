"""From a user's folder or table, or a public corpus, to the tables of a corpus."""
