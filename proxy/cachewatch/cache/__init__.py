"""The model of a provider's prompt cache: its rules, and the table that verdict, prediction and what-if all use."""
