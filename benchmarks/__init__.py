"""Speed, memory and quality measurements. docs/reference/performance.md gives each command."""
