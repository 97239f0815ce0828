"""Many audits as one: running totals, and the findings and tables drawn from them. No IO."""
