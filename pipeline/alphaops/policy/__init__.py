"""What a program sees and may do, its static check, and the sandbox that runs it."""
