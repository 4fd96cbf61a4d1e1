"""What divcore keeps on disk: keyed entries shared by studies, and finished run folders."""
