"""Small pieces of wording that commands share."""

from ..console.wording import counted, dollars, percent, printable

__all__ = ["counted", "dollars", "percent", "printable"]
