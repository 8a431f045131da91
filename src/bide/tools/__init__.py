"""exec, process and park: schemas, lenient parsing and result text, the same for every front."""
