"""What a study is: its schema, its YAML form, and the names it may use."""
