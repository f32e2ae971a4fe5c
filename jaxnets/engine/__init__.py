"""The one engine: it plans a population and runs it, whatever the model and the rule."""
