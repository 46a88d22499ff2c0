"""The Brian2 backend: a circuit as rate NeuronGroups and explicit Synapses, in float64."""
