"""Choosing what the user left open, by trying it on an excerpt."""

from momentap.tuning.planning.choose import plan_continued, plan_new, takes_x
from momentap.tuning.planning.plan import Plan

__all__ = ["Plan", "plan_continued", "plan_new", "takes_x"]
