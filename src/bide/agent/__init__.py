"""bide's own agent: the model loop, its journal and the headless runner."""
