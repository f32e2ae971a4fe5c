"""What people read: progress and tables."""
