"""The benchmark: tasks, prompts, designs, probes and verdicts."""
