"""Scaling, maps, labellers and supervisor: the stages from cues to decisions."""
