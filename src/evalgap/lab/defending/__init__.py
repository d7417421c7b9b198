"""The defences of §10.2, and the triggered classifiers that they are tried on."""
