"""Research methods, one to a module or package, on the usual tasks, trainer and decoder."""
