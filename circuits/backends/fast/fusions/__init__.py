"""Steps that compute a projection together with the population that it reads."""
