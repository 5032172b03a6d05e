"""Spans in every convention, and the assembler that makes a case of each turn in a trace."""
