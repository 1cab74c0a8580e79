"""How a template imports modules, and keeps what each import did so that a run can have it happen again."""
