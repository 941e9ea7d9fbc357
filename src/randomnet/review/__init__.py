"""The live page on which a user names series and edits clusters, and the record of that."""
