"""The tables that `Result` gives beyond the main one."""
