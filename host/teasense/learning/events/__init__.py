"""The labeller of event sources: a forest and a logistic regression over the labelled rows."""
