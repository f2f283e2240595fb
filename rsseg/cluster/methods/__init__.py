"""The named clustering methods: `table` has a record for each, and the other modules hold one family each."""
