"""The thin library: tables in, tables out. Policies, outcomes, the sweep, metrics and the bootstrap."""
